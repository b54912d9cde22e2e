import { ttlOf } from "./expiry.js";
import type { Operation } from "./history.js";

/** One key's operations, without the finds that left it out and were allowed to. The rest count as reads. */
export function withoutExcusedOmissions(operations: readonly Operation[]): Operation[] {
  const deletes = operations.filter(({ action }) => action.type === "delete");
  const removals = [...deletes, ...operations.filter(ttlOf)];
  const sightings = operations.filter(({ listing, result }) => listing === "global find" && result);
  // An index is asked on a quorum, and writes nothing back. So a delete that has reached only one replica may hide an
  // item from a find, and still lose to that item later.
  const isUnsettled = (read: Operation): boolean =>
    deletes.some(
      ({ start, end, outcome }) => start <= read.end && (end >= read.start || outcome === "outcome-unknown"),
    );
  // A global index may lag behind a new item until the last reads. Once it has listed one, no rewrite may hide it.
  const mayLag = (read: Operation): boolean =>
    !read.final &&
    (removals.some(({ start }) => start <= read.end) ||
      !sightings.some(({ field, end }) => field === read.field && end < read.start));
  const isExcused = (read: Operation): boolean =>
    read.listing === "global find"
      ? mayLag(read) || isUnsettled(read)
      : read.listing === "local find" && isUnsettled(read);
  return operations.filter((op) => op.result !== null || !isExcused(op));
}
