import { mayHaveHappened, type Operation, phantom, type Violation, violation } from "./history.js";

/**
 * Judges one set that only grows, by `update` with a merge. Every acknowledged element is there in the end and,
 * unless the table is sloppy, in every read that begins after it was acknowledged.
 */
export function checkSet(operations: readonly Operation[], sloppy: boolean): Violation[] {
  const adds = new Map<string, Operation>();
  for (const op of operations) if (op.action.type === "add") adds.set(op.action.element, op);

  const violations: Violation[] = [];
  for (const read of operations) {
    if (read.action.type !== "get" || read.outcome !== "ok") continue;
    const shown = new Set<string>(Array.isArray(read.result) ? read.result : []);
    for (const element of shown) {
      const add = adds.get(element);
      if (!add || !mayHaveHappened(add) || add.start > read.end) violations.push(phantom(read, element, add));
    }
    if (sloppy && !read.final) continue;
    const missed = [...adds].find(
      ([element, add]) => add.outcome === "ok" && add.end < read.start && !shown.has(element),
    );
    if (!missed) continue;
    violations.push(
      read.final
        ? violation("lost write", "An acknowledged element was missing after the cluster healed", read, missed[1])
        : violation("stale read", "A read missed an element that was acknowledged before it began", read, missed[1]),
    );
  }
  return violations;
}
