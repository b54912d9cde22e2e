import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { finishFrame, readFrames, startFrame } from "../../src/storage/frame.js";
import { Store } from "../../src/storage/store.js";
import { definitionOf } from "../../src/tools/transfer/backup.js";
import { readBackup } from "../../src/tools/transfer/backup-file.js";
import { lineOf } from "../../src/tools/transfer/json-lines.js";
import { sandbox } from "../server/peers.js";
import { Sim } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";
import { mutate, pick, SEEDS, UNFORESEEN } from "./mutate.js";
import { everyday, target } from "./target.js";

const { newDir } = sandbox();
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
  test("a damaged journal is refused, or gives just what it held up to some frame", async () => {
    const { sim, disk, random } = await usedDisk(seed);
    const [number, { bytes: withZeros }] = [...disk.journals].at(-1);
    const { frames } = readFrames(withZeros, number);
    const journal = Buffer.concat(frames);
    const contentsWith = async (bytes: Buffer) => {
      const copy = disk.clone();
      copy.journals.set(number, new (copy.journals.get(number).constructor)(bytes, bytes.length, bytes.length));
      const clock = new SimProcess(sim.scheduler, "reader");
      const store = await sim.run(Store.open({ disk: copy.mount(clock), clock, log: silentLog }));
      const items = store.scan(EVERYTHING, { limit: 10_000 });
      clock.kill();
      return items.map(({ position, record }) => position + record.toString("latin1")).join();
    };
    const honest = new Set();
    for (let count = 0; count <= frames.length; count++) {
      honest.add(await contentsWith(Buffer.concat(frames.slice(0, count))));
    }
    const refused = (error) => expectRefusal(error, /journal .* is damaged at offset/);
    const head = journal.subarray(0, journal.length - frames.at(-1).length);
    for (let round = 0; round < 100; round++) {
      const damaged = round % 2 ? mutate(random, journal) : Buffer.concat([head, mutate(random, frames.at(-1))]);
      const zeros = Buffer.alloc(round % 4 < 2 ? 0 : 500);
      await contentsWith(Buffer.concat([damaged, zeros])).then(
        (contents) => expect(honest.has(contents)).toBe(true),
        refused,
      );
      const entries = mutate(random, pick(random, frames).subarray(16));
      const forged = finishFrame(startFrame(0).rest(entries), number, journal.length);
      await contentsWith(Buffer.concat([journal, forged])).catch(refused);
    }
  });

  test("a state file with any damage is refused by name", async () => {
    const [dir, random, state] = [newDir(), seededRandom(seed), Buffer.from("what a peer has promised")];
    const disk = await openDataDirectory(dir);
    await disk.writeState("map", state);
    const path = join(dir, "state", "map");
    const whole = readFileSync(path);
    expect(disk.readState("map")).toEqual(state);
    for (let round = 0; round < 100; round++) {
      const damaged = mutate(random, whole);
      writeFileSync(path, damaged);
      if (!damaged.equals(whole)) expect(() => disk.readState("map")).toThrow(`${path} is damaged`);
    }
    await disk.close();
  });

  test("a peer whose saved state is hostile under a good checksum runs, or stops with a reason", async () => {
    const { disk, random } = await usedDisk(seed);
    for (let round = 0; round < 100; round++) {
      const copy = disk.clone();
      const [name, bytes] = pick(random, [...copy.states]);
      copy.states.set(name, mutate(random, bytes));
      const sim = new Sim({ seed, peers: [] });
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
