import { bundleSpan, INDEX_PREFIX, OUTBOX_PREFIX } from "../../../src/model/key-space.js";
import { type ClusterMap, tableNamed } from "../../../src/ring/cluster-map.js";
import { type Key, positionIn } from "../../../src/ring/keys.js";
import { type Sim, type SimOptions, simulate } from "../../sim/cluster.js";

/** Outlasts any one peer's absence, so that no write is left in doubt. */
export const PATIENT = { timeout: "60s", retryFor: "60s" };

/** A cluster with a table `shop`. Its client is not driven: wrap each call in `sim.run`. */
export async function shopOn(options: Partial<SimOptions>, request = {}, connection = {}) {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c"], ...options });
  const db = await sim.run(sim.connect("app", sim.running(), connection));
  const shop = await sim.run(db.createTable("shop", request));
  const keys = async (listing) => (await sim.run(listing.toArray())).map(({ key }) => key).sort();
  return { sim, db, shop, keys };
}

export const positionAt = (sim: Sim, key: Key) => positionIn(tableNamed(sim.map(), "shop"), key);
export const serving = (sim: Sim) => sim.running().filter((name) => sim.machine(name).peer?.member);
export const localEntries = (sim: Sim, name: string) =>
  sim.parts(name).store.totals({ start: INDEX_PREFIX, end: `${INDEX_PREFIX}\xff` }).count;
/** Filed notes, and bundles of recent ones. */
export function notesOn(sim: Sim, name: string): number {
  const { store, maps } = sim.parts(name);
  const bundles = maps.current.tables.flatMap(({ indexes }) => indexes.map(({ id }) => bundleSpan(id)));
  const spans = [{ start: OUTBOX_PREFIX, end: INDEX_PREFIX }, ...bundles];
  return spans.reduce((sum, span) => sum + store.totals(span).count, 0);
}
export const delivered = (sim: Sim) => sim.poll(() => serving(sim).every((name) => notesOn(sim, name) === 0));

export function editMap(sim: Sim, edit: (map: ClusterMap) => ClusterMap | undefined, by = serving(sim)[0]) {
  return sim.run(sim.machine(by).peer.member.agreement.change(edit));
}
