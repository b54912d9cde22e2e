import { expect } from "vitest";
import { decodeStrong } from "../../src/model/record.js";
import { headIn, headPosition } from "../../src/model/shard.js";
import { logOf } from "../../src/ring/change-logs.js";
import { holdersOf, rangeAt, tableAt, tableNamed } from "../../src/ring/cluster-map.js";
import type { Sim } from "../sim/cluster.js";
import { cluster } from "./stories.js";

/** A cluster whose strong table `t` has one range, and a log of one shard. */
export const logged = (options = {}, peers?: string[], haste?: number) =>
  cluster({ strong: true, changes: "1h", changeShards: 1, ...options }, peers, haste);

/** A client that keeps every change that it is given. */
export async function consumer(sim: Sim, options: object = { from: "start" }, peers = sim.running(), name = "t") {
  const db = await sim.run(sim.connect("consumer", peers, { direct: peers.length > 1 }));
  const feed = db.table(name).changes(options);
  const changes = [];
  const state = { changes, db, feed, end: undefined };
  const loop = async () => {
    for await (const change of feed) changes.push(change);
    return "ended";
  };
  void loop()
    .catch((error) => error)
    .then((end) => {
      state.end = end;
    });
  const lines = () =>
    changes.map(({ type, key, previous, value }) => `${type} ${key} ${previous ?? "-"} ${value ?? "-"}`);
  const reaches = async (count: number, withinMs = 10_000) => {
    await sim.until(() => changes.length >= count || state.end !== undefined, withinMs);
    expect(state.end).toBeUndefined();
  };
  const failure = async () => {
    await sim.until(() => state.end !== undefined, 10_000);
    return state.end;
  };
  return Object.assign(state, { lines, reaches, failure });
}

export function headOf(sim: Sim, shard = 0) {
  const { id, shards } = logOf(sim.map(), tableNamed(sim.map(), "t"));
  const position = headPosition({ log: id, shard, shards });
  const owners = holdersOf(rangeAt(tableAt(sim.map(), position), position)).map((peer) => sim.nameOf(peer));
  const on = (peer: string) => headIn(decodeStrong(sim.parts(peer).store.get(position), "skip").state.content);
  return { id, position, owners, on };
}

export function workOn(sim: Sim, peer: string, key: string) {
  const record = sim.parts(peer).store.get(sim.position(key, "t"));
  return record && decodeStrong(record, "read").state.work;
}

/** Has `take` make each append of these peers. It is given the real one. */
export function onAppend(
  sim: Sim,
  take: (send: () => Promise<unknown>, request, peer: string) => Promise<unknown>,
  peers = sim.running(),
) {
  const undos = peers.map((peer) => {
    const { sends } = sim.machine(peer).peer.member.changeLogs.shards;
    const { append } = sends;
    sends.append = (request) =>
      request.entries.length === 0 ? append(request) : take(() => append(request), request, peer);
    return () => Object.assign(sends, { append });
  });
  return () => undos.map((undo) => undo());
}
