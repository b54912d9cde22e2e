import { describe, expect, test } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { mergeRecords } from "../../src/model/record.js";
import { contains } from "../../src/ring/position.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { writeAt, writeWhole } from "../../src/storage/files.js";
import { salvageWhole } from "../../src/storage/salvage.js";
import { Store } from "../../src/storage/store.js";
import { SimDisk } from "../sim/disk.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";
import { EVERYTHING, plain, SMALL_LIMITS, temporaryDirectory } from "./fixtures.js";
import { assertReadsMatch, randomPosition, randomRecord, randomSpan } from "./model.js";

const sides = {
  real() {
    const path = temporaryDirectory();
    return { clock: systemClock, mount: () => openDataDirectory(path), finish: (promise) => promise };
  },
  simulated() {
    const clock = new SimProcess(new Scheduler(), "a");
    const disk = new SimDisk(seededRandom(1));
    return { clock, mount: async () => disk.mount(clock), finish: (promise) => clock.scheduler.finish(promise) };
  },
};

const write = (file, offset, text) => writeAt(file, Buffer.from(text), offset);

async function listing(files) {
  const contents = {};
  for (const name of files.list()) contents[name] = String(await salvageWhole(files, name));
  return contents;
}

describe.each(Object.keys(sides))("a directory of %s files", (side) => {
  const story = (name, body) =>
    test(name, async () => {
      const { clock, mount, finish } = sides[side]();
      let disk = null;
      const reopen = async () => {
        await disk?.close();
        disk = await mount();
        return disk;
      };
      const open = async () => Store.open({ disk: await mount(), clock, log: silentLog, limits: SMALL_LIMITS });
      await finish(body({ mount, reopen, open }).finally(() => disk?.close()));
    });

  story("reads what was written, and fewer bytes only at the end", async ({ reopen }) => {
    const file = await (await reopen()).create("a");
    await write(file, 0, "figs");
    await write(file, 4, "plums");
    const into = Buffer.from("......");
    expect([file.readSync(into, 3, 2), String(into)]).toEqual([3, "gsp..."]);
    expect([await file.read(into, 5), String(into)]).toEqual([4, "lums.."]);
    expect([file.readSync(into, 6, 7), file.readSync(into, 6, 9), await file.read(into, 99)]).toEqual([2, 0, 0]);
  });

  story("appends, trims, and overwrites zeros in place", async ({ reopen }) => {
    const file = await (await reopen()).create("a");
    await write(file, 0, "figsplums");
    await file.truncate(5);
    await write(file, 5, "ears".padEnd(12, "\0"));
    await write(file, 9, "dates");
    await file.truncate(18);
    expect(await listing(await reopen())).toEqual({ a: "figspearsdates\0\0\0\0" });
  });

  story("creates, renames and removes, in place of what was there", async ({ reopen }) => {
    const files = await reopen();
    for (const name of ["a", "b", "c", "large"]) {
      await writeWhole(files, name, Buffer.from(name.repeat(name === "large" ? 1_000_000 : 2)));
    }
    await files.create("c");
    await files.rename("a", "b");
    for (const name of ["large", "absent"]) await files.remove(name);
    await files.syncNames();
    expect(await files.open("a")).toBeUndefined();
    await expect(files.rename("a", "b")).rejects.toThrow("ENOENT");
    expect(await listing(await reopen())).toEqual({ b: "aa", c: "" });
  });

  story("refuses every change once it is closed", async ({ mount, reopen }) => {
    const files = await mount();
    const file = await files.create("a");
    await write(file, 0, "figs");
    await files.close();
    const changes = [write(file, 4, "s"), file.truncate(0), files.create("b"), files.rename("a", "b")];
    const outcomes = await Promise.allSettled([...changes, files.remove("a"), files.syncNames()]);
    expect(outcomes.filter(({ status }) => status !== "rejected")).toEqual([]);
    expect(await listing(await reopen())).toEqual({ a: "figs" });
  });

  story("bears keys of any bytes in order, with values of any size", async ({ open }) => {
    const keys = ["\0", "\0\0", "\0\0\0\0\0", "\0\x01", "a", "a\0", "a\0b", "\x80", "\xff", "\xff".repeat(8192)];
    const records = keys.map((_, at) => plain(1, String(at).repeat([1, 5000, 100, 1_100_000, 40_000][at % 5])));
    let store = await open();
    for (const key of [...keys.toReversed(), "b"]) store.apply(key, records[keys.indexOf(key)] ?? plain(1));
    store.drop("b");
    await store.flush();
    await store.close();

    store = await open();
    expect(keys.filter((key, at) => !records[at].equals(store.peek(key)))).toEqual([]);
    const bounds = [EVERYTHING.start, ...keys, "b", EVERYTHING.end];
    for (const span of bounds.flatMap((start) => bounds.map((end) => ({ start, end })))) {
      for (const reverse of [false, true]) {
        const items = store.scan(span, { limit: Infinity, reverse });
        const seen = items.map(({ position, record }) => record.equals(records[keys.indexOf(position)]) && position);
        expect(reverse ? seen.reverse() : seen).toEqual(keys.filter((key) => contains(span, key)));
      }
    }
    await store.close();
  });

  story("bears the last state of each name", async ({ open }) => {
    let store = await open();
    await store.writeState("map/1", Buffer.from("a long first value"));
    await store.writeState("map/1", Buffer.from("second"));
    await store.writeState("empty", Buffer.alloc(0));
    await store.close();
    store = await open();
    const found = ["map/1", "empty", "map"].map((name) => store.readState(name)?.toString());
    expect([found, store.damage.findings.count]).toEqual([["second", "", undefined], 0]);
    await store.close();
  });

  story("bears a store through flushes and restarts", async ({ open }) => {
    const random = seededRandom(7);
    const model = new Map();
    for (let boot = 0, time = 1; boot < 4; boot++) {
      const store = await open();
      for (let round = 0; round < 40; round++) {
        assertReadsMatch(store, model, random);
        for (let i = 0; i < 10; i++) {
          const [position, record] = [randomPosition(random), randomRecord(random, time++)];
          store.apply(position, record);
          model.set(position, mergeRecords(model.get(position), record));
        }
        await store.sync();
      }
      const span = randomSpan(random);
      await store.dropSpan(span);
      for (const position of model.keys()) if (contains(span, position)) model.delete(position);
      await store.close();
    }
  });
});
