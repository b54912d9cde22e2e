// Installs and builds whatever is missing or out of date, so that `npm start` and `npm test` work on a fresh clone.
import { execSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";

/** The last file that each step writes, so that an interrupted step is done again. */
const INSTALLED = "node_modules/.package-lock.json";
const BUILT = "dist/joined-licences.txt";

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const isOlder = (product, sources) => sources.some((source) => changedAt(source) > changedAt(product));
const run = (command) => execSync(command, { stdio: "inherit" });

try {
  if (!changedAt("node_modules/typescript") || isOlder(INSTALLED, ["package-lock.json"])) {
    run("npm install --include=dev --ignore-scripts --no-audit --no-fund");
  }
  const sources = readdirSync("src", { recursive: true }).map((name) => `src/${name}`);
  const recipe = ["tsconfig.json", "scripts/build.js", "scripts/build-library.js"];
  if (isOlder(BUILT, [...sources, INSTALLED, ...recipe])) run("node scripts/build.js");
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
