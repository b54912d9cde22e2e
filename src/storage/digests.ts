import type { RecordBytes } from "../model/record.js";
import { isEmpty, overlapOf, type Position, type Span } from "../ring/position.js";
import { END_OF_SPACE, ENTRY_HEADER_BYTES, hashKey, lendKey } from "./entry.js";
import type { Change } from "./frame.js";
import { MerkleLeaves } from "./merkle-leaves.js";
import { RangeDigest, type Summary, shareOf } from "./range-digest.js";

/** Each this many bytes of an item add to its chance of starting a leaf, so that no leaf is slow to scan. */
const BYTES_PER_CHANCE = 4096;
const BOUNDARY_SEED = 0x811c9dc5;

/** For a look at one leaf, so that a walk over many allocates nothing. */
const scratch = new RangeDigest();

/** Returns false to stop. The record is valid only during the call. */
export type Visitor = (position: Position, record: RecordBytes) => boolean;

/**
 * The digest of any span, from those of the Merkle leaves in it. Leaves follow each write as it is synced. Added up from
 * the files instead, a record and the older ones that it hides would all count.
 */
export class Digests {
  leaves = new MerkleLeaves().insert(0, "", new RangeDigest());
  private aligned = new Set<Position>();
  /** Where leaves are yet to be split, which takes a scan. */
  private readonly splits = new Set<Position>();
  /** Every leaf before this is counted. */
  private uncountedFrom: Position | undefined = "";

  constructor(
    private readonly visit: (span: Span, visitor: Visitor) => void,
    private readonly leafItems: number,
    private readonly onWork: () => void,
  ) {}

  get isCounted(): boolean {
    return this.uncountedFrom === undefined;
  }

  account({ position, before, after }: Change): void {
    const { leaves } = this;
    const index = leaves.indexOf(position);
    const digest = leaves.get(index, scratch);
    if (before) digest?.remove(before);
    if (after) digest?.add(after);
    leaves.set(index, digest);
    const hasGrown = after !== undefined && after.bytes > (before?.bytes ?? 0);
    if (hasGrown && this.startsLeaf(position, after.bytes) && position !== leaves.startOf(index))
      this.askForSplit(position);
  }

  /** For a span whose items have changed with no write. */
  invalidate({ start, end }: Span): void {
    const { leaves } = this;
    const first = leaves.indexOf(start);
    for (let index = leaves.indexOf(end); index >= first; index--) leaves.set(index, undefined);
    // From the leaf's own start, since a split below the span would leave its lower part uncounted for good.
    const from = leaves.startOf(first);
    if (this.uncountedFrom === undefined || from < this.uncountedFrom) this.uncountedFrom = from;
    this.onWork();
  }

  /** Keeps leaf boundaries at these positions, in place of those last given. */
  align(boundaries: readonly Position[]): void {
    this.aligned = new Set(boundaries.filter((boundary) => boundary < END_OF_SPACE));
    for (const at of this.aligned) if (this.leaves.startOf(this.leaves.indexOf(at)) !== at) this.askForSplit(at);
  }

  /** Splits or counts one leaf at each step, until none is left to. */
  *catchUp(): Generator<void> {
    while (this.splits.size > 0 || this.uncountedFrom !== undefined) {
      // A split scans the leaf's lower part, so in rising order no item is scanned twice.
      for (const position of [...this.splits].sort()) {
        yield this.split(position);
        this.splits.delete(position);
      }
      if (this.uncountedFrom === undefined) continue;
      let index = this.leaves.indexOf(this.uncountedFrom);
      while (index < this.leaves.length && this.leaves.isCounted(index)) index++;
      this.uncountedFrom = index < this.leaves.length ? this.leaves.startOf(index) : undefined;
      if (this.uncountedFrom !== undefined) yield void this.counted(index);
    }
  }

  /** Scans the leaves that the span cuts through. Given `now`, also those in which something has expired. */
  of(span: Span, now?: number): RangeDigest {
    const all = new RangeDigest();
    this.eachPiece(span, now, (digest) => all.include(digest));
    return all;
  }

  summarize(span: Span, now: number): Summary {
    const { fingerprint, count, bytes, dead, highestDeadTime } = this.of(span, now);
    return { fingerprint, count, bytes, live: count - dead, dead, highestDeadTime };
  }

  divide(span: Span, parts: number): Position[] {
    const pieces: { readonly count: number; readonly index: number }[] = [];
    this.eachPiece(span, undefined, ({ count }, index) => pieces.push({ count, index }));
    const total = pieces.reduce((sum, { count }) => sum + count, 0);
    const boundaries: Position[] = [];
    let passed = 0;
    let lastPart = 0;
    for (const { count, index } of pieces) {
      // A piece goes to the part that its middle falls in.
      const part = Math.floor(((passed + count / 2) * parts) / total);
      if (passed > 0 && part > lastPart && part < parts) boundaries.push(this.leaves.startOf(index));
      lastPart = part;
      passed += count;
    }
    return boundaries;
  }

  leafFingerprint(position: Position): number | undefined {
    return this.leaves.get(this.leaves.indexOf(position), scratch)?.fingerprint;
  }

  /** A span widened to whole leaves. */
  leavesAround({ start, end }: Span): Span {
    const last = this.spanOf(this.leaves.indexOf(end));
    return { start: this.leaves.startOf(this.leaves.indexOf(start)), end: last.start === end ? end : last.end };
  }

  /** A span narrowed to whole leaves, or else empty. */
  leavesWithin({ start, end }: Span): Span {
    const first = this.spanOf(this.leaves.indexOf(start));
    const inner = {
      start: first.start === start ? start : first.end,
      end: this.leaves.startOf(this.leaves.indexOf(end)),
    };
    return isEmpty(inner) ? { start: end, end } : inner;
  }

  /** About what a span's items would take in a file, with no scan. `undefined` while some of them are not counted. */
  estimate({ start, end }: Span): number | undefined {
    let bytes = 0;
    for (let index = this.leaves.indexOf(start), last = this.leaves.indexOf(end); index <= last; index++) {
      const digest = this.leaves.get(index, scratch);
      if (!digest) return undefined;
      bytes += digest.bytes + digest.count * ENTRY_HEADER_BYTES;
    }
    return bytes;
  }

  /** A span without the empty leaves at its start, or in reverse at its end. They may be full of deletion markers. */
  skipEmpty(span: Span, reverse: boolean): Span {
    const { leaves } = this;
    const last = leaves.indexOf(reverse ? span.start : span.end);
    let index = leaves.indexOf(reverse ? span.end : span.start);
    for (; leaves.get(index, scratch)?.count === 0; index += reverse ? -1 : 1) {
      if (index === last) return { start: span.end, end: span.end };
    }
    const leaf = this.spanOf(index);
    return overlapOf(span, reverse ? { start: "", end: leaf.end } : { start: leaf.start, end: END_OF_SPACE });
  }

  /**
   * Joins nearly empty neighbours in a span whose files have no deletion markers. A leaf that changed in `unflushedEra`
   * or later may have markers in a memtable, and stays so that scans can still skip it.
   */
  join({ start, end }: Span, unflushedEra: number): void {
    const { leaves } = this;
    const joined = new Set<number>();
    const sizeOf = (index: number): number => {
      const digest = leaves.get(index, scratch);
      return digest ? digest.count + digest.bytes / BYTES_PER_CHANCE : Number.POSITIVE_INFINITY;
    };
    let into = leaves.indexOf(start);
    for (let index = into + 1, last = leaves.indexOf(end); index <= last; index++) {
      const isSmall = leaves.eraOf(index) < unflushedEra && sizeOf(into) + sizeOf(index) <= this.leafItems / 4;
      if (isSmall && this.spanOf(index).end <= end && !this.aligned.has(leaves.startOf(index))) {
        const both = this.counted(into);
        both.include(this.counted(index));
        leaves.set(into, both);
        joined.add(index);
      } else into = index;
    }
    leaves.remove(joined);
  }

  /** Does the scanning that `of` would, a leaf at each step. */
  *recount(span: Span, now: number): Generator<void> {
    const { leaves } = this;
    const spare = new RangeDigest();
    for (let index = leaves.indexOf(span.start); index < leaves.length && leaves.startOf(index) < span.end; index++) {
      if (this.pieceOf(index, span, now, spare) !== spare) yield;
    }
  }

  /** A digest is valid only during the call. */
  private eachPiece(span: Span, now: number | undefined, use: (digest: RangeDigest, index: number) => void): void {
    const { leaves } = this;
    const spare = new RangeDigest();
    for (let index = leaves.indexOf(span.start); index < leaves.length && leaves.startOf(index) < span.end; index++) {
      const digest = this.pieceOf(index, span, now, spare);
      if (digest.count > 0) use(digest, index);
    }
  }

  /** What a leaf has in a span: `spare` if that took no scan. An idle peer that made garbage here would never shrink its heap. */
  private pieceOf(index: number, span: Span, now: number | undefined, spare: RangeDigest): RangeDigest {
    const { leaves } = this;
    const digest = leaves.get(index, spare) ?? this.counted(index);
    if (digest.count === 0) return digest;
    if (leaves.startOf(index) < span.start || leaves.endOf(index) > span.end)
      return this.count(overlapOf(this.spanOf(index), span), now);
    if (now === undefined || digest.holdsAt(now)) return digest;
    const recounted = this.count(this.spanOf(index), now);
    leaves.set(index, recounted);
    return recounted;
  }

  /** A leaf that lacks its digest may be of any size, so it is counted only up to its first natural boundary. */
  private counted(index: number): RangeDigest {
    const [known, start] = [this.leaves.get(index), this.leaves.startOf(index)];
    if (known) return known;
    const digest = new RangeDigest();
    let rest: Position | undefined;
    this.visit(this.spanOf(index), (position, record) => {
      if (position !== start && this.startsLeaf(position, position.length + record.length)) rest = position;
      else digest.add(shareOf(position, record), 0);
      return rest === undefined;
    });
    if (rest !== undefined) this.leaves.insert(index + 1, rest, undefined);
    this.leaves.set(index, digest);
    return digest;
  }

  private split(position: Position): void {
    const index = this.leaves.indexOf(position);
    const [start, digest] = [this.leaves.startOf(index), this.leaves.get(index)];
    if (start === position) return;
    const lower = digest && this.count({ start, end: position }, digest.lastExpiry);
    // The scan may have found damage, and the leaf has then lost its digest.
    const upper = this.leaves.get(index);
    if (lower) upper?.exclude(lower);
    this.leaves.set(index, upper && lower);
    this.leaves.insert(index + 1, position, upper);
  }

  private count(span: Span, now = 0): RangeDigest {
    const digest = new RangeDigest();
    if (isEmpty(span)) return digest;
    this.visit(span, (position, record) => {
      digest.add(shareOf(position, record), now);
      return true;
    });
    return digest;
  }

  private spanOf(index: number): Span {
    return { start: this.leaves.startOf(index), end: this.leaves.endOf(index) };
  }

  private askForSplit(position: Position): void {
    this.splits.add(position);
    this.onWork();
  }

  /** It depends on the item alone, so replicas mostly agree on their boundaries and a comparison rarely scans. */
  private startsLeaf(position: Position, bytes: number): boolean {
    return (hashKey(lendKey(position).view, 0, BOUNDARY_SEED) >>> 1) % this.leafItems <= bytes / BYTES_PER_CHANCE;
  }
}
