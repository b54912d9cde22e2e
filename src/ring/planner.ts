import type { Member, Range, TableOptions } from "./cluster-map.js";
import { tableSpan } from "./position.js";

export function firstRing(id: number, options: TableOptions, hosts: readonly Member[]): Range[] {
  const replicas = hosts.slice(0, options.replicas).map((host) => host.id);
  return [{ ...tableSpan(id), generation: id, replicas, former: [], mark: 0 }];
}
