import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { RingletError } from "./errors.js";

/** The path of a file of Ringlet's package. It is found by the package's name, since this code may be in a user's bundle. */
export function packageFile(path: string): string {
  try {
    // A CommonJS bundle has an empty `import.meta`.
    const manifest = createRequire(import.meta.url ?? __filename).resolve("ringlet/package.json");
    return join(dirname(manifest), path);
  } catch (cause) {
    throw new RingletError(
      "invalid",
      "A peer needs native modules and files that a bundle cannot hold: mark ringlet as external " +
        "(in esbuild, --external:ringlet), and install it where the bundle runs",
      { cause },
    );
  }
}

/** Loads a dependency in a way that bundlers do not follow. The build sends every import of a native module here. */
export function requireInstalled(name: string): unknown {
  return createRequire(packageFile("package.json"))(name);
}
