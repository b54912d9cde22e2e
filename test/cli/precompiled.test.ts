import { cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, Sandbox } from "../e2e/harness.js";

test("bytecode runs under the Node that compiled it, and any other Node compiles the source", async () => {
  const box = await Sandbox.open();
  onTestFinished(() => box.close());
  const program = "dist/cli/item-program.cjs";
  for (const path of ["bin", "package.json", program, `${program}.bytecode`]) {
    cpSync(join(ROOT, path), box.path(path), { recursive: true });
  }
  const edit = (from, to) =>
    writeFileSync(box.path(program), readFileSync(box.path(program), "utf8").replace(from, to));
  const help = async () => (await box.spawn(process.execPath, ["bin/ringlet.js", "get", "--help"]).done).stdout;

  // V8 compares only the length of the source, so this shows which of the two ran.
  edit("print a value", "PRINT A VALUE");
  expect(await help()).toContain("print a value");
  const stamped = readFileSync(box.path(program));
  for (const fact of [process.version, String(statSync(process.execPath).size)]) {
    writeFileSync(box.path(program), stamped);
    edit(fact, fact.replace(/\d/g, "0"));
    expect(await help()).toContain("PRINT A VALUE");
  }
});

test("the bytecode does not name the folder that it was built in", () => {
  const bytecode = readFileSync(join(ROOT, "dist/cli/item-program.cjs.bytecode"));
  expect(["bin", "dist"].filter((folder) => bytecode.includes(join(ROOT, folder)))).toEqual([]);
});
