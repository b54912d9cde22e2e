// Bundles a program that imports "ringlet/client" into one file, which runs with no node_modules.
import { build } from "esbuild";

export function bundle(program, outfile) {
  return build({ entryPoints: [program], outfile, bundle: true, platform: "node", format: "esm", target: "node20" });
}
