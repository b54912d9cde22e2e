import { expect } from "vitest";
import type { Database } from "../../src/client/database.js";
import { LATEST_LEVEL } from "../../src/ring/features.js";
import { entryOfLine, lineOf } from "../../src/tools/transfer/json-lines.js";
import { pack } from "../../src/transport/call.js";
import type { Channel } from "../../src/transport/network.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";

export const PEERS = ["a", "b", "c"];
const TABLES = ["default", "strong", "sorted"];
const KEPT = Array.from({ length: 12 }, (_, i) => `a key that no hostile message names ${i}`);
const keyIn = (table: string, key: string) => (table === "sorted" ? [key, 1] : key);

export const merging = (table: string) => (table === "strong" ? {} : { merge: () => 0 });

/** A cluster with every kind of table, and in each some keys that must come through unchanged. */
export async function target(seed: number) {
  const sim = await simulate({ seed, peers: PEERS, haste: 10 });
  const db = await sim.client("app");
  await db.createTable("strong", { strong: true });
  await db.createTable("sorted", { sort: "number", ordered: true });
  await db.table("sorted").createIndex("n", { type: "number" });
  await db.table("default").createIndex("n", { type: "number", global: "hashed" });
  for (const table of TABLES) await db.table(table).putMany(KEPT.map((key) => [keyIn(table, key), { key }]));
  await sim.settle();
  return { sim, db };
}

/** One of each request, on keys other than the kept ones. */
export function everyday(sim: Sim, db: Database) {
  return [
    ...TABLES.flatMap((name) => {
      const [table, key] = [db.table(name), keyIn(name, "scratch")];
      return [
        () => table.delete(key),
        () => table.put(key, { n: 1 }, { ttl: "1h" }),
        () => table.update(key, () => ({ n: 2 }), merging(name)),
        () => table.get(key),
        () => sim.run(table.scan({ limit: 3 }).toArray()),
      ];
    }),
    () => db.put("sloppy", "text", { sloppy: true, after: null }),
    () => db.table("strong").increment("counter", 1, { idempotencyKey: String(sim.random()) }),
    () => sim.run(db.table("sorted").find({ n: 2 }).toArray()),
    () => sim.run(db.table("default").find({ n: 2 }).toArray()),
    () => db.status(),
  ];
}

/** Every peer serves, the kept keys are whole, every key can be overwritten, and all of it could be backed up. */
export async function expectUnharmed(sim: Sim, { byMember = false } = {}) {
  await sim.settle();
  expect(sim.running()).toEqual(PEERS);
  for (const peer of PEERS) {
    const db = await sim.client("checker", [peer], { direct: false });
    for (const name of TABLES) {
      const table = db.table(name);
      const items = await table.getMany(KEPT.map((key) => keyIn(name, key)));
      expect(items.map((item) => item?.value)).toEqual(KEPT.map((key) => ({ key })));
      // A replica takes a member's word for a record's position and stamp, so the keys that one names may be spoilt.
      const lines = byMember ? [] : await sim.run(table.scan().presented(lineOf).toArray());
      const keys = lines.map((line) => entryOfLine(line).key).filter((key) => !KEPT.includes([key].flat()[0]));
      for (const key of [...keys, keyIn(name, byMember ? "fresh" : "scratch")]) {
        await table.put(key, "overwritten");
        await table.update(key, (value) => `${value} by ${peer}`, merging(name));
        expect((await table.get(key))?.value).toBe(`overwritten by ${peer}`);
        await table.delete(key);
      }
      const left = await sim.run(table.scan({ raw: true }).toArray());
      if (!byMember) expect(left).toHaveLength(KEPT.length);
    }
    await db.close();
  }
}

export async function restartAll(sim: Sim) {
  for (const peer of PEERS) sim.crash(peer);
  await sim.run(Promise.all(PEERS.map((peer) => sim.restart(peer).started)));
}

export function messagesIn(frame: Buffer) {
  const messages = [];
  for (let at = 4, end = 0; at + 9 <= frame.length; at = end) {
    end = at + 9 + frame.readUInt32BE(at + 5);
    messages.push({ code: frame[at], id: frame.readUInt32BE(at + 1), body: frame.subarray(at + 9, end) });
  }
  return messages;
}

export function frameOf(messages: { code: number; id: number; body: Buffer }[], epoch = 0) {
  const word = (value: number) => Buffer.from(new Uint32Array([value]).buffer).reverse();
  const parts = messages.flatMap(({ code, id, body }) => [Buffer.of(code), word(id), word(body.length), body]);
  return Buffer.concat([word(epoch), ...parts]);
}

export function helloOn(sim: Sim, channel: Channel) {
  const from =
    channel === "client" ? {} : { cluster: sim.map().cluster, id: "0123456789abcdef", boot: "1", level: LATEST_LEVEL };
  return Buffer.from(pack({ protocols: [1], from }));
}

/** A bare socket to a peer, which has sent `hello` and had its answer. */
export async function bareSocket(sim: Sim, peer: string, channel: Channel, hello = helloOn(sim, channel)) {
  const network = sim.network.of(new SimProcess(sim.scheduler, "stranger"));
  const socket = await sim.run(network.dial(sim.machine(peer).settings.address, channel, 1000));
  const heard = { frames: [] as Buffer[], closed: false };
  socket.listen({ frame: (frame) => heard.frames.push(frame), closed: () => Object.assign(heard, { closed: true }) });
  socket.send(hello);
  await sim.until(() => heard.frames.length > 0 || heard.closed);
  heard.frames.length = 0;
  return { socket, heard };
}
