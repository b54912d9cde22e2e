import type { PeerClocks } from "./clocks.js";
import { promisedLifetime } from "./expiry.js";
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
 */
export function checkRegister(operations: readonly Operation[], clocks: PeerClocks): Violation[] {
  const ordered = operations.toSorted((a, b) => a.start - b.start);
  const acknowledged = ordered.filter((op) => isWrite(op) && op.outcome === "ok");
  const sources: Source[] = [
    { write: undefined, value: null, start: -NEVER, end: -NEVER, absentFrom: -NEVER },
    ...ordered.filter((op) => isWrite(op) && mayHaveHappened(op)).map((write) => sourceOf(write, clocks)),
  ];
  const byValue = new Map<unknown, Source>(sources.map((source) => [source.value, source]));
  const absences = sources.filter((source) => source.absentFrom < NEVER);
  for (const source of sources) source.overwrittenBy = firstToEnd(acknowledged, source.end, () => true);

  const violations: Violation[] = [];
  /** Each read that kept the promise, and what it may have shown. */
  const fresh = new Map<Operation, Source[]>();
  let standingAbsences: Source[] = [];
  let begun = 0;
  for (const read of ordered.filter((op) => !isWrite(op) && op.outcome === "ok")) {
    const stands = (source: Source): boolean => !precedes(source.overwrittenBy, read);
    while ((absences[begun]?.start ?? NEVER) <= read.end) standingAbsences.push(absences[begun++] as Source);
    standingAbsences = standingAbsences.filter(stands);
    const own = [byValue.get(read.result) ?? []].flat();
    const candidates = (read.result === null ? standingAbsences : own).filter(
      (source) => stands(source) && explains(source, read),
    );
    if (candidates.length > 0) {
      fresh.set(read, candidates);
      continue;
    }
    const latest = (read.result === null ? absences : own).findLast((source) => explains(source, read));
    const isItsWrite = ({ action }: Operation): boolean => action.type === "put" && action.value === read.result;
    violations.push(
      latest ? outdated(read, latest, fresh.keys()) : phantom(read, read.result, ordered.find(isItsWrite)),
    );
  }

  const freshReads = [...fresh.keys()];
  for (const source of sources) {
    const until = source.overwrittenBy?.end ?? NEVER;
    source.passedBy = firstToEnd(freshReads, source.end, (read) => !explains(source, read), until);
  }
  for (const [read, candidates] of fresh) {
    const { write, passedBy } = candidates.at(-1) as Source;
    if (passedBy && candidates.every((source) => precedes(source.passedBy, read))) {
      const explanation = "A read returned what an earlier read had already seen replaced";
      const writes = [write, fresh.get(passedBy)?.at(-1)?.write].flatMap((op) => op ?? []);
      violations.push(violation("read that went backwards", explanation, read, passedBy, ...writes));
    }
  }
  return violations;
}

function sourceOf(write: Operation, clocks: PeerClocks): Source {
  const { action, start } = write;
  const end = write.outcome === "ok" ? write.end : NEVER;
  if (action.type !== "put") return { write, value: null, start, end, absentFrom: start };
  const { absentFrom } = promisedLifetime(write, clocks, end);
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

/** Of the matching operations that began between two times, the first to end. `ordered` is sorted by start. */
function firstToEnd(
  ordered: readonly Operation[],
  from: number,
  matches: (op: Operation) => boolean,
  to: number = NEVER,
): Operation | undefined {
  let at = 0;
  for (let high = ordered.length; at < high; ) {
    const middle = (at + high) >>> 1;
    if ((ordered[middle] as Operation).start > from) high = middle;
    else at = middle + 1;
  }
  let first: Operation | undefined;
  for (let op = ordered[at]; op && op.start <= (first?.end ?? to); op = ordered[++at]) {
    if (op.end < (first?.end ?? NEVER) && matches(op)) first = op;
  }
  return first;
}

function outdated(read: Operation, { write, overwrittenBy }: Source, freshReads: Iterable<Operation>): Violation {
  const newer = overwrittenBy as Operation;
  const writes = write ? [write, newer] : [newer];
  if (newer.action.type === "delete" && read.result !== null) {
    const sawItGone = [...freshReads].find((op) => op.result === null && precedes(newer, op) && precedes(op, read));
    const explanation = "A value came back after its delete was acknowledged";
    if (read.final) return violation("delete that returned", explanation, read, ...writes);
    if (sawItGone) return violation("delete that returned", explanation, read, sawItGone, ...writes);
  }
  return read.final
    ? violation("lost write", "An acknowledged write was missing after the cluster healed", read, ...writes)
    : violation("stale read", "A read missed a write that was acknowledged before it began", read, ...writes);
}
