// Scripts call the item commands in loops, and compiling one takes longer than running it. So the build keeps V8's
// bytecode for them. Node can do this by itself from version 22 on, with `module.enableCompileCache`.
const { readFileSync, statSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

const SOURCE = join(__dirname, "../dist/cli/item-program.cjs");
const BYTECODE = `${SOURCE}.bytecode`;
/** The size tells apart builds of one version, such as Debian's, Alpine's and the official one. */
const BUILD = `${process.version} for ${process.platform} on ${process.arch}, ${statSync(process.execPath).size} bytes`;
/** V8's own check is too weak to tell every other build of Node from this one, and foreign bytecode can crash it. */
const STAMP = `// Compiled by Node ${BUILD}\n`;
/** Not a path: the bytecode keeps it, and would carry the builder's folders into every install. */
const filename = "ringlet";

/** `code` is CommonJS that needs nothing of its module but `require` and `__filename`. */
exports.save = (code) => {
  const { setFlagsFromString } = require("node:v8");
  const source = `${STAMP}(function (require, __filename) {${code}\n})`;
  setFlagsFromString("--no-lazy");
  const script = new Script(source, { filename });
  // Bytecode is taken only under the flags that it was saved with.
  setFlagsFromString("--lazy");
  writeFileSync(BYTECODE, script.createCachedData());
  writeFileSync(SOURCE, source);
};

exports.isForThisNode = () => readFileSync(SOURCE, "utf8").startsWith(STAMP);

exports.run = () => {
  const source = readFileSync(SOURCE, "utf8");
  const cachedData = source.startsWith(STAMP) ? readFileSync(BYTECODE) : undefined;
  new Script(source, { filename, cachedData }).runInThisContext()(require, SOURCE);
};
