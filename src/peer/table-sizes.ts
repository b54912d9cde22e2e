import { userTablesOf } from "../client/descriptions.js";
import type { Report, Status } from "../protocol/status.js";
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";

/** What the peers that answered hold of each table, divided by the copies that they hold of its average range. */
export function tableSizes(map: ClusterMap, reports: ReadonlyMap<PeerId, Report>): Status["tables"] {
  const shares = [...reports.values()].map(({ tables = [] }) => new Map(tables.map((share) => [share.id, share])));
  return userTablesOf(map).map(({ id, name, ring }) => {
    const counted = ring.flatMap(({ replicas }) => replicas.filter((peer) => reports.get(peer)?.tables));
    const ofOneCopy = (field: "items" | "bytes"): number => {
      const total = shares.reduce((sum, share) => sum + (share.get(id)?.[field] ?? 0), 0);
      return total && Math.ceil((total * ring.length) / Math.max(1, counted.length));
    };
    return { id, name, items: ofOneCopy("items"), bytes: ofOneCopy("bytes") };
  });
}
