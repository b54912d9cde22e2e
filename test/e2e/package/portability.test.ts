import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test } from "vitest";
import { RELEASE } from "../../../src/base/release.js";
import { shellWord } from "../../../src/cli/invocation.js";
import { encodeValue } from "../../../src/client/values.js";

test("the release that peers report is the package's version", () => {
  expect(RELEASE).toBe(JSON.parse(readFileSync("package.json", "utf8")).version);
});

test("bytes and plain objects from another realm are known for what they are", () => {
  expect(encodeValue(runInNewContext("new Uint8Array([1, 2])"))).toMatchObject({ kind: "binary" });
  expect(encodeValue(runInNewContext("({ list: [{}] })")).bytes.toString()).toBe('{"list":[{}]}');
});

test("on Windows, suggested commands are quoted as its shells read them", () => {
  const { platform } = process;
  onTestFinished(() => void Object.defineProperty(process, "platform", { value: platform }));
  Object.defineProperty(process, "platform", { value: "win32" });
  expect(["bin\\ringlet.js", "C:\\My data"].map(shellWord)).toEqual(["bin\\ringlet.js", '"C:\\My data"']);
});
