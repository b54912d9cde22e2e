import { isWrite, mayHaveHappened, type Operation, phantom, type Violation, violation } from "./history.js";

/** A write that reads may show, and the first proofs that they no longer may. */
interface Source {
  /** Absent for the emptiness that a key starts with. */
  readonly write: Operation | undefined;
  readonly value: string | null;
  readonly start: number;
  /** Never, for a write whose outcome is unknown: it may take effect at any later time. */
  readonly end: number;
  /** From when a read may find it absent. */
  readonly absentFrom: number;
  /** The first write acknowledged that began after this one ended. */
  overwrittenBy?: Operation | undefined;
  /** The first read answered that began after this one ended, and showed something else. */
  passedBy?: Operation | undefined;
}

const NEVER = Number.POSITIVE_INFINITY;

/**
 * Judges one key of a quorum table: a read returns the last acknowledged write or one concurrent with it.
 *
 * Reads also write back what they return, so they may not go back to an acknowledged write once they have passed it.
 * They may go back to one still under way or in doubt, since a raised write lands twice.
 *
 * `skewMs` is the most by which two peers' clocks ever differed, and so the error in any expiry.
 */
export function checkRegister(operations: readonly Operation[], skewMs: number): Violation[] {
  const ordered = operations.toSorted((a, b) => a.start - b.start);
  const acknowledged = ordered.filter((op) => isWrite(op) && op.outcome === "ok");
  const sources: Source[] = [
    { write: undefined, value: null, start: -NEVER, end: -NEVER, absentFrom: -NEVER },
    ...ordered.filter((op) => isWrite(op) && mayHaveHappened(op)).map((write) => sourceOf(write, skewMs)),
  ];
  const byValue = new Map<unknown, Source>(sources.map((source) => [source.value, source]));
  const absences = sources.filter((source) => source.absentFrom < NEVER);
  const sourcesOf = (read: Operation): Source[] =>
    (read.result === null ? absences : [byValue.get(read.result) ?? []].flat()).filter((source) =>
      explains(source, read),
    );

  const violations: Violation[] = [];
  const fresh: Operation[] = [];
  for (const source of sources) source.overwrittenBy = firstToEnd(acknowledged, source.end, () => true);
  for (const read of ordered.filter((op) => !isWrite(op) && op.outcome === "ok")) {
    const candidates = sourcesOf(read);
    const latest = candidates.at(-1);
    if (!latest) {
      const write = ordered.find(({ action }) => action.type === "put" && action.value === read.result);
      violations.push(phantom(read, read.result, write));
    } else if (candidates.every((source) => precedes(source.overwrittenBy, read))) {
      violations.push(outdated(read, latest, fresh));
    } else fresh.push(read);
  }

  for (const source of sources) source.passedBy = firstToEnd(fresh, source.end, (read) => !explains(source, read));
  for (const read of fresh) {
    const candidates = sourcesOf(read).filter((source) => !precedes(source.overwrittenBy, read));
    const { write, end, passedBy } = candidates.at(-1) as Source;
    if (passedBy && candidates.every((source) => precedes(source.passedBy, read))) {
      const explanation = "A read returned what an earlier read had already seen replaced";
      violations.push(violation("read that went backwards", explanation, read, passedBy, ...(write ? [write] : [])));
    } else if (write && read.result !== null && read.start > end + ttlOf(write) + skewMs) {
      violations.push(violation("expired value", "A read returned a value whose time had run out", read, write));
    }
  }
  return violations;
}

function ttlOf({ action }: Operation): number {
  return (action.type === "put" && action.ttlMs) || NEVER;
}

function sourceOf(write: Operation, skewMs: number): Source {
  const { action, start } = write;
  const end = write.outcome === "ok" ? write.end : NEVER;
  if (action.type !== "put") return { write, value: null, start, end, absentFrom: start };
  // Wall clocks count whole milliseconds.
  const absentFrom = action.ttlMs ? start + action.ttlMs - skewMs - 1 : NEVER;
  return { write, value: action.value, start, end, absentFrom };
}

function explains(source: Source, read: Operation): boolean {
  return (
    source.start <= read.end && (read.result === null ? source.absentFrom <= read.end : source.value === read.result)
  );
}

function precedes(earlier: Operation | undefined, later: Operation): boolean {
  return earlier !== undefined && earlier.end < later.start;
}

/** Of the matching operations that began after `time`, the first to end. `ordered` is sorted by start. */
function firstToEnd(
  ordered: readonly Operation[],
  time: number,
  matches: (op: Operation) => boolean,
): Operation | undefined {
  let first: Operation | undefined;
  for (const op of ordered) {
    if (first && op.start > first.end) break;
    if (op.start > time && op.end < (first?.end ?? NEVER) && matches(op)) first = op;
  }
  return first;
}

function outdated(read: Operation, { write, overwrittenBy }: Source, freshReads: readonly Operation[]): Violation {
  const newer = overwrittenBy as Operation;
  const writes = write ? [write, newer] : [newer];
  if (newer.action.type === "delete" && read.result !== null) {
    const sawItGone = freshReads.find((op) => op.result === null && precedes(newer, op) && precedes(op, read));
    const explanation = "A value came back after its delete was acknowledged";
    if (read.final) return violation("delete that returned", explanation, read, ...writes);
    if (sawItGone) return violation("delete that returned", explanation, read, sawItGone, ...writes);
  }
  return read.final
    ? violation("lost write", "An acknowledged write was missing after the cluster healed", read, ...writes)
    : violation("stale read", "A read missed a write that was acknowledged before it began", read, ...writes);
}
