// The system calls here are stand-ins that refuse what Windows and macOS are documented to refuse.
import { closeSync, constants, mkdirSync, openSync, readFileSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { replaceFile } from "../../src/storage/durable-file.js";
import { tryLockFile } from "../../src/storage/file-lock.js";
import { temporaryDirectory } from "./fixtures.js";

vi.mock("node:fs", async (load) => {
  const real = await load();
  return { ...real, openSync: vi.fn(real.openSync) };
});
vi.mock("node:fs/promises", async (load) => {
  const real = await load();
  return { ...real, open: vi.fn(real.open), rename: vi.fn(real.rename) };
});

const { platform } = process;
const runOn = (value) => Object.defineProperty(process, "platform", { value });
const failWith = (code) => () => {
  throw Object.assign(new Error(code), { code });
};
afterEach(() => {
  runOn(platform);
  vi.resetAllMocks();
});

test.each([
  ["win32", 0x1000_0000, "EBUSY"],
  ["darwin", 0x20 | constants.O_NONBLOCK, "EAGAIN"],
])("on %s the lock is taken by opening the file exclusively", async (system, exclusive, whenHeld) => {
  const path = join(temporaryDirectory(), "lock");
  runOn(system);
  closeSync(await tryLockFile(path));
  expect(openSync).toHaveBeenLastCalledWith(path, constants.O_RDWR | constants.O_CREAT | exclusive, 0o600);
  vi.mocked(openSync).mockImplementationOnce(failWith(whenHeld)).mockImplementationOnce(failWith("ENOSPC"));
  expect(await tryLockFile(path)).toBeUndefined();
  await expect(tryLockFile(path)).rejects.toThrow("ENOSPC");
});

test("on Windows a file is replaced once a scanner lets go of it, and is then synced", async () => {
  const path = join(temporaryDirectory(), "vote");
  runOn("win32");
  vi.mocked(rename).mockImplementationOnce(failWith("EPERM")).mockImplementationOnce(failWith("EBUSY"));
  await replaceFile(path, "yes");
  expect(readFileSync(path, "utf8")).toBe("yes");
  expect(vi.mocked(open).mock.calls).toEqual([[path, "r+"]]);

  vi.mocked(rename).mockImplementationOnce(failWith("ENOSPC"));
  await expect(replaceFile(path, "no")).rejects.toThrow("ENOSPC");
});

test("an empty Windows volume serves as a data directory", async () => {
  const path = temporaryDirectory();
  for (const name of ["System Volume Information", "$RECYCLE.BIN"]) mkdirSync(join(path, name));
  await (await openDataDirectory(path)).close();
  expect(readFileSync(join(path, "ringlet-format"), "utf8")).toMatch(/^\d+\n$/);
});
