import { RingletError } from "../../src/base/errors.js";
import type { Database } from "../../src/client/database.js";
import type { Session } from "../../src/client/session/session.js";
import { HINT_SPAN } from "../../src/model/key-space.js";
import { encodeOverwrite } from "../../src/model/record.js";
import type { Scope } from "../../src/protocol/reconcile.js";
import { whyNotHealthy } from "../../src/protocol/status.js";
import { holdersOf, rangeAt, rangesOf, tableNamed } from "../../src/ring/cluster-map.js";
import { positionOf, tableSpan } from "../../src/ring/position.js";
import type { Sim } from "../sim/cluster.js";

export const ABC = ["a", "b", "c"];

export const numbered = (count: number, value: unknown = "value") =>
  Array.from({ length: count }, (_, at): [string, unknown] => [`key-${at}`, value]);

export const sessionOf = (db: Database) => (db as unknown as { session: Session }).session;

export const rangeOfKey = (sim: Sim, key: string, table = "default") =>
  rangeAt(tableNamed(sim.map(), table), sim.position(key, table));

export const recordOn = (sim: Sim, name: string, key: string, table = "default") =>
  sim.parts(name).store.get(sim.position(key, table));

export const countOn = (sim: Sim, name: string, table = "default") =>
  sim.parts(name).store.totals(tableSpan(tableNamed(sim.map(), table).id)).count;

export const hintsOn = (sim: Sim, name: string) => sim.parts(name).store.totals(HINT_SPAN);

const serves = (sim: Sim, name: string) => sim.machine(name).peer?.member !== undefined;

/** Whether every holder of every range has the same records, and nobody has a hint. */
export function isInStep(sim: Sim) {
  const fingerprintsOf = (range: ReturnType<typeof rangeOfKey>) =>
    new Set(holdersOf(range).map((id) => sim.parts(sim.nameOf(id)).store.totals(range).fingerprint));
  return (
    sim.running().every((name) => serves(sim, name) && hintsOn(sim, name).count === 0) &&
    rangesOf(sim.map()).every((range) => fingerprintsOf(range).size === 1)
  );
}

export const untilInStep = (sim: Sim, limitMs = 10_000) => sim.poll(() => isInStep(sim), limitMs, "replicas in step");

/** Asks until the cluster says that it is healthy. */
export async function untilHealthy(sim: Sim, db: Database, limitMs = 10_000) {
  for (const deadline = sim.scheduler.time + limitMs; ; await sim.advance(20)) {
    const status = await db.status();
    const [{ healthy }, problems] = [status, whyNotHealthy(status)];
    if (healthy) return;
    if (sim.scheduler.time > deadline) throw new Error(`Not healthy in ${limitMs} ms: ${problems.join("; ")}`);
  }
}

/** Counts the bytes sent between peers on the data and bulk channels from now on. */
export function meterWire(sim: Sim) {
  const wire = { bytes: 0 };
  sim.network.fate = ({ channel, bytes }) => {
    if (channel === "data" || channel === "bulk") wire.bytes += bytes.length;
    return "deliver";
  };
  return wire;
}

/** Counts the records that the running peers read by scanning, from now on. */
export function meterScans(sim: Sim) {
  const scans = { records: 0 };
  for (const name of sim.running()) {
    const { tree } = Reflect.get(sim.parts(name).store, "parts");
    const visit = tree.visit.bind(tree);
    tree.visit = (span, reverse, visitor) =>
      visit(span, reverse, (...item: unknown[]) => {
        scans.records++;
        return visitor(...item);
      });
  }
  return scans;
}

/** Makes a peer's own repair calls fail while `refuses` says so. */
export function obstruct(sim: Sim, name: string, refuses: (call: string, peer: string, scope: Scope) => boolean) {
  const { bulk } = sim.parts(name);
  const ask = bulk.ask.bind(bulk);
  bulk.ask = (peer, call, request) =>
    refuses(call.name, sim.nameOf(peer), request as Scope)
      ? Promise.reject(new RingletError("unavailable", "Obstructed by the test"))
      : ask(peer, call, request);
}

/** Writes straight into stores, so that no peer knows of any difference. */
export async function plant(sim: Sim, names: string[], keys: string[], time: number, valueBytes = 100) {
  const content = { kind: "text", expiresAt: 0, bytes: Buffer.alloc(valueBytes, time) } as const;
  const record = encodeOverwrite({ time, origin: 1 }, content);
  const { id } = tableNamed(sim.map(), "default");
  for (const { store } of names.map((name) => sim.parts(name))) {
    for (const key of keys) store.apply(positionOf(id, key), record);
    await sim.run(store.sync());
  }
}

export const keysOf = (count: number) => numbered(count).map(([key]) => key);

export async function deleteAll(sim: Sim, keys: string[], table = "default") {
  const db = await sim.run(sim.connect("deleter", sim.running()));
  await sim.run(Promise.all(keys.map((key) => db.table(table).delete(key))));
}
