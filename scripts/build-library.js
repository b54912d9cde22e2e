// Builds the package's entry points so that Node, bundlers and Jest can all load them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { build, transform } from "esbuild";

const ENTRY_POINTS = ["src/index.ts", "src/client/index.ts", "src/tools/testing/index.ts"];
const NATIVE = ["koffi"];

/** Replaces the imports that would break a user's bundle. */
const standIns = {
  name: "stand-ins",
  setup(builder) {
    builder.onResolve({ filter: /^[^.]/ }, ({ path, kind }) => {
      if (NATIVE.includes(path) || (isBuiltin(path) && kind === "require-call")) return { path, namespace: "stand-in" };
    });
    builder.onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => ({
      resolveDir: "src/base",
      contents: isBuiltin(path)
        ? // CommonJS dependencies such as ws call `require`, which a bundle in ES module format does not have.
          `module.exports = process.getBuiltinModule("${path}");`
        : `import { requireInstalled } from "./package-files.js"; module.exports = requireInstalled("${path}");`,
      loader: "js",
    }));
  },
};

/** Resolves to the names of the packages whose code it took in. */
export async function buildLibrary() {
  // The entry points share chunks, so that there is one `RingletError` for `instanceof`.
  const { metafile } = await build({
    entryPoints: ENTRY_POINTS,
    outdir: "dist",
    chunkNames: "joined/[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    plugins: [standIns],
    metafile: true,
    logOverride: { "commonjs-variable-in-esm": "silent" },
    logLevel: "warning",
  });
  await Promise.all(Object.keys(metafile.outputs).map(copyAsCommonJs));
  for (const name of readdirSync("dist", { recursive: true })) {
    if (name.endsWith(".d.ts")) copyTypesAsCommonJs(`dist/${name}`);
  }
  return Object.keys(metafile.inputs).flatMap((path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
}

/** For loaders such as Jest's. Node's own `require` and bundlers get the ES modules, so a program has one copy. */
async function copyAsCommonJs(path) {
  const { code } = await transform(readFileSync(path, "utf8"), {
    format: "cjs",
    platform: "node",
    // Jest refuses `import()` unless it runs with an experimental flag.
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__filename" },
  });
  writeFileSync(path.replace(/js$/, "cjs"), code.replace(/(require\("\.[^"]+)\.js"/g, '$1.cjs"'));
}

function copyTypesAsCommonJs(path) {
  writeFileSync(path.replace(/ts$/, "cts"), readFileSync(path, "utf8").replace(/("\.[^"]+)\.js"/g, '$1.cjs"'));
}
