import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tryLockFile } from "../../src/storage/file-lock.js";
import { temporaryDirectory } from "./fixtures.js";

test("a refused attempt leaves the holder its lock", async () => {
  const path = join(temporaryDirectory(), "lock");
  const held = await tryLockFile(path);
  expect([await tryLockFile(path), await tryLockFile(path)]).toEqual([undefined, undefined]);
  closeSync(held);
  closeSync(await tryLockFile(path));
});

test("it excludes, and is excluded by, the lock that release 0.1.0 takes", async () => {
  const { tryLock } = await import("fs-native-extensions");
  const path = join(temporaryDirectory(), "lock");
  const first = openSync(path, "a");
  expect(tryLock(first)).toBe(true);
  expect(await tryLockFile(path)).toBeUndefined();
  closeSync(first);

  const held = await tryLockFile(path);
  const second = openSync(path, "a");
  expect(tryLock(second)).toBe(false);
  closeSync(held);
  expect(tryLock(second)).toBe(true);
  closeSync(second);
});
