import type { Findings } from "../protocol/damage.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { isEmpty, overlapOf, type Span, tableSpan } from "../ring/position.js";
import type { Damage } from "../storage/damage.js";
import type { Loss } from "../storage/losses.js";

/** What an open store, or the inspection of a stopped one, knows. */
type Known = Pick<Damage, "findings" | "lost" | "stateLoss">;

/** `files` is how many of the latest findings to name. A stopped peer may have no map that can be read. */
export function findingsOf(known: Known, map: ClusterMap | undefined, files: number): Findings {
  const { findings, lost, stateLoss } = known;
  const tables = (map?.tables ?? []).map(({ id, name }) => ({ name, span: tableSpan(id) }));
  const entryOf = (table: string | undefined, [first, ...rest]: Loss[]): Findings["lost"] =>
    first ? [{ ...(table !== undefined && { table }), spans: 1 + rest.length, cause: first.cause }] : [];
  const within = (span: Span): Loss[] => lost.filter((loss) => !isEmpty(overlapOf(loss, span)));
  const inNoTable = lost.filter((loss) => tables.every(({ span }) => isEmpty(overlapOf(loss, span))));
  return {
    files: findings.latest.slice(Math.max(0, findings.latest.length - files)),
    fileCount: findings.count,
    lost: [...tables.flatMap(({ name, span }) => entryOf(name, within(span))), ...entryOf(undefined, inNoTable)],
    ...(stateLoss !== undefined && { noVote: stateLoss }),
  };
}
