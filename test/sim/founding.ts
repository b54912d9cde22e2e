import { randomId } from "../../src/base/random.js";
import { savedIdentity, savedMap } from "../../src/peer/saved-state.js";
import type { ClusterMap } from "../../src/ring/cluster-map.js";
import { createIndex, markBuilt } from "../../src/ring/index-edits.js";
import { createTable, foundMap } from "../../src/ring/map-edits.js";
import type { TableRequest } from "../../src/ring/table-request.js";
import type { Store } from "../../src/storage/store.js";
import { WORKLOAD_INDEXES, WORKLOAD_TABLES } from "../../src/tools/chaos/tables.js";
import type { Stage } from "./stage.js";

/** Boots the peers from directories that hold a settled map. Joining one by one would take a third of a run's time. */
export async function found(stage: Stage) {
  const { sim, scenario, watch } = stage;
  const names = sim.options.peers;
  const members = names.map(
    (name) =>
      ({ id: randomId(sim.random), address: stage.addressOf(name), zone: "", weight: 1, state: "active" }) as const,
  );
  let map: ClusterMap = { ...foundMap(randomId(sim.random), members[0]), members, tables: [] };
  // One seed in five begins halfway through an upgrade, which ends when a fault or the operator restarts the older peer.
  const older = sim.options.seed % 5 === 1 && !scenario.backups && !scenario.disaster ? names[0] : undefined;
  if (older) {
    map = { ...map, level: undefined };
    sim.levels.set(older, 1);
  }
  const create = (name: string, request: TableRequest) => {
    map = createTable(map, name, request) as ClusterMap;
  };
  // It always exists, and goes unused.
  create("default", { partitioning: "fixed", ranges: 1 });
  for (const table of scenario.tables) create(table, { ...WORKLOAD_TABLES[table], ...scenario.layout });
  for (const { table, field, ...request } of scenario.listingShare > 0 ? WORKLOAD_INDEXES : []) {
    if (!scenario.tables.includes(table) || (older && "fields" in request)) continue;
    map = createIndex(map, table, field, request) as ClusterMap;
    map = markBuilt(map, [map.epoch]) as ClusterMap;
  }
  watch.sawMap(map);
  const machines = names.map((name, at) => {
    const prepare = async (store: Store) => {
      await savedIdentity.write(store, { id: members[at].id, joining: false });
      await savedMap.write(store, map);
    };
    return sim.add(name, { address: members[at].address }, undefined, prepare);
  });
  await Promise.all(machines.map(({ started }) => started));
  sim.levels.clear();
  stage.older = older ? sim.machine(older) : undefined;
}
