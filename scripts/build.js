import { execSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { buildLibrary } from "./build-library.js";

/** What `ringlet get` needs. The other dependencies load from node_modules, some because they are native. */
const JOINED = ["commander", "msgpackr", "murmurhash3js-revisited", "valibot", "ws"];
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

// Files of an earlier build would be packed with this one.
rmSync("dist", { recursive: true, force: true });
execSync("npx tsc --noCheck", { stdio: "inherit" });
const joinedInLibrary = await buildLibrary();

// Finding and linking many small modules takes longer than the rest of a short command, so the command line is joined
// into a few files. They stay two folders deep, like the modules that find other files from their own path.
buildSync({
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist/cli",
  chunkNames: "joined-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  external: Object.keys(dependencies).filter((name) => !JOINED.includes(name)),
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module";\nconst require = requireFrom(import.meta.url);',
  },
  logLevel: "warning",
});

// Node spends longer on compiling a short command than on running it, and the time grows with the source. So the item
// commands get one minified file with nothing else in it, in CommonJS, which spares them the loader of ES modules.
buildSync({
  entryPoints: ["src/cli/item-program.ts"],
  outfile: "dist/cli/item-program.cjs",
  bundle: true,
  minify: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  // ws would search every folder above this one for a native add-on that only speeds up large frames.
  define: { "process.env.WS_NO_BUFFER_UTIL": "true", "process.env.WS_NO_UTF_8_VALIDATE": "true" },
  logLevel: "warning",
});

// The dashboard is one file, so that it needs one route and its policy can name its script and style by their hashes.
const minified = (entry) =>
  buildSync({ entryPoints: [`src/dashboard/${entry}`], bundle: true, minify: true, format: "esm", write: false })
    .outputFiles[0].text;
const dashboard = readFileSync("src/dashboard/index.html", "utf8")
  .replace("<!-- style -->", () => `<style>${minified("style.css")}</style>`)
  .replace("<!-- script -->", () => `<script type="module">${minified("main.ts")}</script>`);
mkdirSync("dist/dashboard", { recursive: true });
writeFileSync("dist/dashboard/index.html", dashboard);

const licences = [...new Set([...JOINED, ...joinedInLibrary])].map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
});
writeFileSync("dist/joined-licences.txt", licences.join("\n\n"));
