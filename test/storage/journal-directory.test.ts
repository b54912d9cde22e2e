import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { JournalDirectory } from "../../src/storage/journal-directory.js";
import { Store } from "../../src/storage/store.js";
import { plain, positionsIn, temporaryDirectory } from "./fixtures.js";

test("small writes overwrite zeros, which are gone before a later file exists", async () => {
  const journals = new JournalDirectory(temporaryDirectory());
  const write = (file, offset, text) =>
    new Promise((resolve) => journals.write(file, offset, Buffer.from(text), resolve));
  await write(1, 0, "figs");
  const { length } = journals.read(1);
  await write(1, 4, "plums");
  expect(String(journals.read(1))).toBe("figsplums".padEnd(length, "\0"));
  expect(length).toBeGreaterThan(100_000);
  await write(2, 0, "x".repeat(10_000));
  expect([String(journals.read(1)), journals.read(2).length]).toEqual(["figsplums", 10_000]);
  await journals.close();
});

test("a store that was killed with zeros ahead opens whole and without a warning, and so does it the next time", async () => {
  const log = { ...silentLog, warn: vi.fn() };
  const written = [];
  let path = temporaryDirectory();
  for (const position of ["a", "b", "c"]) {
    const store = await Store.open({ disk: await openDataDirectory(path), clock: systemClock, log });
    expect(positionsIn(store)).toEqual(written);
    store.apply(position, plain(1));
    written.push(position);
    await store.sync();
    const asKilled = join(temporaryDirectory(), "copy");
    cpSync(path, asKilled, { recursive: true });
    await store.close();
    path = asKilled;
  }
  expect(log.warn).not.toHaveBeenCalled();
});
