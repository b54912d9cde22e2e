import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { FRAME_HEADER_BYTES, sealFrame } from "../../src/storage/frame.js";
import { writeMirrored } from "../../src/storage/mirrored-file.js";
import { stateFileOf, statesAmong } from "../../src/storage/states.js";
import { Store } from "../../src/storage/store.js";
import { definitionOf } from "../../src/tools/transfer/backup.js";
import { readBackup } from "../../src/tools/transfer/backup-file.js";
import { lineOf } from "../../src/tools/transfer/json-lines.js";
import { Sim } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";
import { fill, lossOfAll, plain, SMALL_LIMITS, simulatedStore, soundFramesOf } from "../storage/fixtures.js";
import { contentsOf } from "../storage/model.js";
import { mutate, pick, SEEDS, UNFORESEEN } from "./mutate.js";
import { everyday, target } from "./target.js";

const EVERYTHING = { start: "\0", end: "\xff\xff" };

function expectRefusal(error, cause: RegExp) {
  expect(error, error.stack).toBeInstanceOf(RingletError);
  expect(error.message).toMatch(cause);
  expect(error.message).not.toMatch(UNFORESEEN);
}

async function usedDisk(seed: number) {
  const { sim, db } = await target(seed);
  for (const request of everyday(sim, db)) await request();
  await sim.advance(3000);
  for (const peer of sim.running()) sim.crash(peer);
  return { sim, disk: sim.machine("a").disk, random: seededRandom(seed) };
}

describe.each(SEEDS)("seed %i", (seed) => {
  test("a damaged journal is a loss, or gives just what it held up to some frame", async () => {
    const { sim, disk, random } = await usedDisk(seed);
    const [name, { bytes: withZeros }] = disk.named("journal").at(-1);
    const number = Number.parseInt(name, 10);
    const frames = soundFramesOf(withZeros, number);
    const journal = Buffer.concat(frames);
    const contentsWith = async (bytes: Buffer) => {
      const copy = disk.clone();
      copy.files.get(name).damage(() => bytes);
      const clock = new SimProcess(sim.scheduler, "reader");
      const store = await sim.run(Store.open({ disk: copy.mount(clock), clock, log: silentLog }));
      clock.kill();
      if (store.damage.lost.length > 0) {
        expect(store.damage.lost).toEqual(lossOfAll(`${name} is damaged at offset`));
        return "lost";
      }
      const items = store.scan(EVERYTHING, { limit: 10_000 });
      return items.map(({ position, record }) => position + record.toString("latin1")).join();
    };
    const honest = new Set(["lost"]);
    for (let count = 0; count <= frames.length; count++) {
      honest.add(await contentsWith(Buffer.concat(frames.slice(0, count))));
    }
    expect(honest.size).toBeGreaterThan(3);
    const head = journal.subarray(0, journal.length - frames.at(-1).length);
    for (let round = 0; round < 100; round++) {
      const damaged = round % 2 ? mutate(random, journal) : Buffer.concat([head, mutate(random, frames.at(-1))]);
      const zeros = Buffer.alloc(round % 4 < 2 ? 0 : 500);
      expect(honest.has(await contentsWith(Buffer.concat([damaged, zeros])))).toBe(true);
      const entries = mutate(random, pick(random, frames).subarray(16));
      const forged = sealFrame(Buffer.concat([Buffer.alloc(FRAME_HEADER_BYTES), entries]), number, journal.length);
      await contentsWith(Buffer.concat([journal, forged]));
    }
  });

  test("a state outlives any damage to one copy, and with both damaged it is lost by name", async () => {
    const [sim, state] = [await simulatedStore(seed), Buffer.from("what a peer has promised")];
    await sim.scheduler.finish(sim.store.writeState("map", state));
    for (let round = 0; round < 100; round++) {
      const disk = sim.disk.clone();
      const copies = pick(sim.random, [["map.state"], ["map.state.copy"], ["map.state", "map.state.copy"]]);
      for (const copy of copies) disk.files.get(copy).damage((bytes) => mutate(sim.random, bytes));
      const damaged = copies.filter((copy) => !disk.files.get(copy).bytes.equals(sim.disk.files.get(copy).bytes));
      const { store } = await simulatedStore(seed, {}, disk);
      expect([store.readState("map"), store.damage.stateLoss]).toEqual(
        damaged.length < 2 ? [state, undefined] : [undefined, expect.stringContaining("map.state and its copy")],
      );
      expect(store.damage.findings.count).toBe(Math.min(damaged.length, 1));
    }
  });

  test.each(["manifest", "digests", "sorted"])("any change to a %s file is found, and never served", async (kind) => {
    const sim = await simulatedStore(seed, SMALL_LIMITS);
    await fill(sim, 150);
    await fill(sim, 50, plain(2));
    const model = contentsOf(sim.store);
    await sim.close();
    const names = [...sim.disk.files.keys()].filter((name) => name.includes(kind));
    for (let round = 0; round < 60; round++) {
      const [disk, name] = [sim.disk.clone(), pick(sim.random, names)];
      const [file, whole] = [disk.files.get(name), sim.disk.files.get(name).bytes];
      file.damage((bytes) => mutate(sim.random, bytes));
      // Nothing reads past the index of a sorted file.
      if (file.bytes.subarray(0, kind === "sorted" ? whole.length : undefined).equals(whole)) continue;
      const { store, scheduler } = await simulatedStore(seed, SMALL_LIMITS, disk);
      await scheduler.finish(store.verify());
      expect(store.damage.findings.latest.map(({ path }) => path)).toContain(`a/${name}`);
      if (kind !== "sorted") expect(store.damage.lost).toEqual([]);
      for (const [position, record] of model) {
        const isLost = store.damage.within({ start: position, end: `${position}\0` }).length > 0;
        if (isLost) expect(() => store.get(position)).toThrow(name);
        else expect(store.get(position).equals(record)).toBe(true);
      }
    }
  });

  test("a peer whose saved state is hostile under a good checksum runs, or stops with a reason", async () => {
    const { disk, random } = await usedDisk(seed);
    for (let round = 0; round < 100; round++) {
      const copy = disk.clone();
      const name = stateFileOf(pick(random, statesAmong([...copy.files.keys()])));
      const sim = new Sim({ seed, peers: [] });
      const hostile = mutate(random, copy.files.get(name).bytes.subarray(4));
      await sim.run(writeMirrored(copy.mount(new SimProcess(sim.scheduler, "forger")), name, hostile));
      await sim.run(sim.add("a", {}, copy).started).then(
        () => sim.advance(1500),
        (error) => expectRefusal(error, /\w/),
      );
    }
  });

  test("a changed backup is refused, and one with a forged checksum is read or refused by line", async () => {
    const { sim, db } = await target(seed);
    for (const request of everyday(sim, db)) await request();
    const random = seededRandom(seed);
    const lines = ['{"ringlet":"backup","format":1}'];
    for (const table of await db.userTables()) {
      const items = await sim.run(db.table(table.name).scan().presented(lineOf).toArray());
      lines.push(JSON.stringify(definitionOf(table)), ...items.slice(-3));
    }
    const body = Buffer.from(`${lines.join("\n")}\n`);
    const sealed = (bytes: Buffer) => {
      const sha256 = createHash("sha256").update(bytes).digest("hex");
      return Buffer.concat([bytes, Buffer.from(JSON.stringify({ items: 9, sha256 }))]);
    };
    const read = async (bytes: Buffer) => {
      const sections = await Readable.from(readBackup(Readable.from([bytes]))).toArray();
      return sections.flatMap(({ definition, entries }) =>
        entries.map(({ key, contents }) => [definition, key, contents]),
      );
    };
    const original = await read(sealed(body));
    const refused = (error) =>
      expectRefusal(error, /cut short or altered|not a Ringlet backup|not UTF-8|newer Ringlet/);
    for (let round = 0; round < 300; round++) {
      await read(mutate(random, sealed(body))).then((items) => expect(items).toEqual(original), refused);
      await read(sealed(mutate(random, body))).catch(refused);
    }
  });
});
