import { describe, expect, test } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { mergeRecords } from "../../src/model/record.js";
import { contains } from "../../src/ring/position.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";
import { SimDisk } from "../sim/disk.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";
import { EVERYTHING, SMALL_LIMITS, temporaryDirectory } from "./fixtures.js";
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

describe.each(Object.keys(sides))("the %s disk", (side) => {
  const story = (name, body) =>
    test(name, async () => {
      const { clock, mount, finish } = sides[side]();
      let disk = null;
      const reopen = async () => {
        await disk?.close();
        disk = await mount();
        return disk;
      };
      await finish(body({ clock, mount, reopen }).finally(() => disk?.close()));
    });

  story("keeps keys of any bytes in order, with values of any size", async ({ reopen }) => {
    const keys = ["\0", "\0\0", "\0\0\0\0\0", "\0\x01", "a", "a\0", "a\0b", "\x80", "\xff", "\xff".repeat(1600)];
    const valueAt = (index) => Buffer.alloc([1, 5000, 100, 1_100_000, 40_000][index % 5], index);
    const entries = keys.map((key, index) => [key, valueAt(index)]);
    await (await reopen()).base.commit(
      [...entries.toReversed(), ["b", valueAt(0)], ["b", undefined]],
      [["m", valueAt(2)]],
    );
    const { items, meta } = (await reopen()).base;
    for (const [key, value] of entries) expect(value.equals(items.peek(key))).toBe(true);
    expect([items.peek("b"), items.peek("m"), meta.peek("m")]).toEqual([undefined, undefined, valueAt(2)]);

    const bounds = [EVERYTHING.start, ...keys, "b", EVERYTHING.end];
    for (const span of bounds.flatMap((start) => bounds.map((end) => ({ start, end })))) {
      for (const reverse of [false, true]) {
        const seen = [];
        items.visit(span, reverse, (key, value) => value.equals(entries[keys.indexOf(key)][1]) && seen.push(key) > 0);
        expect(reverse ? seen.reverse() : seen).toEqual(keys.filter((key) => contains(span, key)));
      }
    }
  });

  story("appends to, trims and removes journal files", async ({ reopen }) => {
    let { journals } = await reopen();
    const write = (file, offset, bytes) =>
      new Promise((resolve) => journals.write(file, offset, Buffer.from(bytes), resolve));
    await write(8, 0, "x".repeat(2_500_000));
    await write(9, 0, "figs");
    await write(9, 4, "plums");
    await journals.truncate(9, 5);
    await write(9, 5, "ears");
    await write(10, 0, "dates");
    await journals.truncate(7, 0);
    for (const file of [7, 8]) await journals.remove(file);
    ({ journals } = await reopen());
    expect(journals.list().map((file) => `${file}: ${journals.read(file)}`)).toEqual(["9: figspears", "10: dates"]);
  });

  story("overwrites a journal's zeros in place", async ({ reopen }) => {
    const { journals } = await reopen();
    const write = (offset, text) => new Promise((resolve) => journals.write(1, offset, Buffer.from(text), resolve));
    await write(0, "figs".padEnd(20, "\0"));
    await write(4, "plums");
    expect(String(journals.read(1))).toBe("figsplums".padEnd(20, "\0"));
  });

  story("keeps the last state of each name", async ({ reopen }) => {
    let disk = await reopen();
    await disk.writeState("map/1", Buffer.from("a long first value"));
    await disk.writeState("map/1", Buffer.from("second"));
    disk = await reopen();
    expect([disk.readState("map/1"), disk.readState("map")]).toEqual([Buffer.from("second"), undefined]);
  });

  story("bears a store through flushes and restarts", async ({ mount, clock }) => {
    const random = seededRandom(7);
    const model = new Map();
    for (let boot = 0, time = 1; boot < 4; boot++) {
      const store = await Store.open({ disk: await mount(), clock, log: silentLog, limits: SMALL_LIMITS });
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
