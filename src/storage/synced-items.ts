import type { RecordBytes } from "../model/record.js";
import type { Position, Span } from "../ring/position.js";
import type { Base, Visitor } from "./disk.js";
import type { Memtables } from "./memtables.js";
import { MerkleLeaf, startsLeaf } from "./merkle-leaf.js";
import { MerkleLeaves } from "./merkle-leaves.js";
import { RangeDigest, type Share, type Summary, shareOf, type Totals } from "./range-digest.js";

export const MAX_POSITION_BYTES = 1800;
const END_OF_SPACE = "\xff".repeat(MAX_POSITION_BYTES + 1);

/** In the base's `meta`, a leaf's key is this and then its start. An empty value means "count it on opening". */
export const LEAF_PREFIX = "s";
const LEAF_KEYS = { start: LEAF_PREFIX, end: "t" };

/** One journal entry, with its effect on the digest. */
export interface Change {
  readonly position: Position;
  /** Of the record, in its frame. */
  readonly place: number;
  readonly before: Share | undefined;
  readonly after: Share | undefined;
}

/** The part of a leaf that lies in some span. */
interface Piece extends Span {
  readonly leaf: MerkleLeaf;
  readonly isWhole: boolean;
}

/** All that a crash cannot take back: the memtables on top of the base, cut into leaves that keep their own digest. */
export class SyncedItems {
  /** In order, and never empty: the first starts at "". */
  readonly leaves = new MerkleLeaves();
  private aligned = new Set<Position>();
  /** Every leaf before this is counted. */
  private uncountedFrom: Position | undefined;

  constructor(
    private readonly base: Base,
    readonly memtables: Memtables,
    private readonly leafItems: number,
  ) {
    const lacking: number[] = [];
    base.meta.visit(LEAF_KEYS, false, (key, value) => {
      if (value.length === 0) lacking.push(this.leaves.length);
      const digest = value.length === 0 ? new RangeDigest() : RangeDigest.decode(value);
      this.addStored(key.slice(LEAF_PREFIX.length), digest);
      return true;
    });
    if (this.leaves.length === 0) this.addStored("", new RangeDigest());
    for (const index of lacking) {
      const leaf = this.leaves.at(index);
      leaf.digest = this.count(leaf, { start: leaf.start, end: this.endOf(index) }, 0);
    }
  }

  /** What is about to be overwritten is not worth caching. */
  peek(position: Position, purpose: "read" | "write"): RecordBytes | undefined {
    const record = this.memtables.lookUp(position);
    if (record !== undefined) return record ?? undefined;
    const stored = this.base.items.peek(position);
    if (purpose === "read") this.memtables.remember(position, stored);
    return stored;
  }

  /** The change's frame must be the last that the memtables was given. */
  reveal({ position, place, before, after }: Change): void {
    const leaf = this.show(position, place);
    if (leaf.isCounted) account(leaf, position, before, after);
    if (after && after.bytes > (before?.bytes ?? 0)) this.splitIfBoundary(position, after.bytes);
  }

  /** As `reveal`, for a replay. What the entry replaced is in the base, and reading that would hold up a restart. */
  revealUncounted(position: Position, place: number, recordBytes: number): void {
    this.show(position, place).isCounted = false;
    this.uncountedFrom = "";
    if (recordBytes > 0) this.splitIfBoundary(position, position.length + recordBytes);
  }

  get isCounted(): boolean {
    return this.uncountedFrom === undefined;
  }

  /** Catches up with a replay by one leaf. Returns how many items that read. */
  countNext(): number {
    const index = this.leaves.indexOf(this.uncountedFrom ?? END_OF_SPACE);
    this.uncountedFrom = this.leaves.after(index)?.start;
    return this.catchUp(this.leaves.at(index));
  }

  visit(span: Span, reverse: boolean, visitor: Visitor): void {
    for (const piece of this.pieces(span, reverse)) {
      if (!this.visitLeaf(piece.leaf, piece, reverse, visitor)) return;
    }
  }

  totals(span: Span): Totals {
    const all = new RangeDigest();
    for (const piece of this.pieces(span)) all.include(this.digestOfPiece(piece));
    return { fingerprint: all.fingerprint, count: all.count, bytes: all.bytes };
  }

  summarize(span: Span, now: number): Summary {
    const all = new RangeDigest();
    for (const piece of this.pieces(span)) {
      const { leaf, isWhole } = piece;
      if (isWhole && !leaf.digest.holdsAt(now)) leaf.digest = this.count(leaf, piece, now);
      all.include(this.digestOfPiece(piece, now));
    }
    const { fingerprint, count, bytes, dead, highestDeadTime } = all;
    return { fingerprint, count, bytes, live: count - dead, dead, highestDeadTime };
  }

  divide(span: Span, parts: number): Position[] {
    const pieces = Array.from(this.pieces(span), (piece) => ({
      start: piece.start,
      count: this.digestOfPiece(piece).count,
    }));
    const total = pieces.reduce((sum, { count }) => sum + count, 0);
    const boundaries: Position[] = [];
    let passed = 0;
    let lastPart = 0;
    for (const { start, count } of pieces) {
      if (count === 0) continue;
      // A piece goes to the part that its middle falls in.
      const part = Math.floor(((passed + count / 2) * parts) / total);
      if (passed > 0 && part > lastPart) boundaries.push(start);
      lastPart = part;
      passed += count;
    }
    return boundaries;
  }

  align(boundaries: readonly Position[]): void {
    const former = this.aligned;
    this.aligned = new Set(boundaries.filter((boundary) => boundary !== "" && boundary < END_OF_SPACE));
    for (const boundary of this.aligned) this.splitAt(boundary);
    for (const boundary of former) {
      if (this.aligned.has(boundary)) continue;
      const leaf = this.leaves.at(this.leaves.indexOf(boundary));
      leaf.orphaned = leaf.changed = true;
    }
  }

  mayJoinPrevious(leaf: MerkleLeaf): boolean {
    return leaf.orphaned && !this.aligned.has(leaf.start);
  }

  private addStored(start: Position, digest: RangeDigest): void {
    const leaf = new MerkleLeaf(start, digest);
    leaf.stored = true;
    this.leaves.insert(this.leaves.length, leaf);
  }

  private endOf(index: number): Position {
    return this.leaves.after(index)?.start ?? END_OF_SPACE;
  }

  private show(position: Position, place: number): MerkleLeaf {
    const { active } = this.memtables;
    const address = active.addressOf(position, place);
    const leaf = this.leaves.at(this.leaves.indexOf(position));
    leaf.touch(address, active.reveal(position, address));
    return leaf;
  }

  /** Makes the leaf counted. Returns how many items that read. */
  private catchUp(leaf: MerkleLeaf): number {
    if (leaf.isCounted) return 0;
    const positions = leaf.dirtyPositions(this.memtables);
    for (const position of positions) {
      const stored = this.base.items.peek(position);
      const before = stored && shareOf(position, stored);
      const record = this.memtables.get(position);
      account(leaf, position, before, record ? shareOf(position, record) : undefined);
    }
    leaf.isCounted = true;
    return positions.length;
  }

  private splitIfBoundary(position: Position, bytes: number): void {
    if (startsLeaf(position, bytes, this.leafItems)) this.splitAt(position);
  }

  private splitAt(start: Position): void {
    const index = this.leaves.indexOf(start);
    const leaf = this.leaves.at(index);
    if (leaf.start === start) return;
    const digest = this.count(leaf, { start, end: this.endOf(index) }, leaf.digest.lastExpiry);
    this.leaves.insert(index + 1, leaf.splitOff(this.memtables, start, digest));
  }

  private digestOfPiece(piece: Piece, now = 0): RangeDigest {
    return piece.isWhole ? piece.leaf.digest : this.count(piece.leaf, piece, now);
  }

  /** What the leaf's digest hold of this part of it. */
  private count(leaf: MerkleLeaf, span: Span, now: number): RangeDigest {
    const digest = new RangeDigest();
    const add: Visitor = (position, record) => {
      digest.add(shareOf(position, record), now);
      return true;
    };
    if (leaf.isCounted) this.visitLeaf(leaf, span, false, add);
    else this.base.items.visit(span, false, add);
    return digest;
  }

  /** Leaves out empty leaves, whose dropped items may still fill the base. */
  private *pieces(span: Span, reverse = false): Generator<Piece> {
    const first = this.leaves.indexOf(span.start);
    const last = this.leaves.indexOf(span.end);
    for (let step = 0; step <= last - first; step++) {
      const index = reverse ? last - step : first + step;
      const leaf = this.leaves.at(index);
      this.catchUp(leaf);
      const leafEnd = this.endOf(index);
      const start = index === first ? span.start : leaf.start;
      const end = index === last && span.end < leafEnd ? span.end : leafEnd;
      const isWhole = start === leaf.start && end === leafEnd;
      if (leaf.digest.count > 0 && (isWhole || start < end)) yield { leaf, start, end, isWhole };
    }
  }

  /** Returns false if the visitor stopped it. */
  private visitLeaf(leaf: MerkleLeaf, span: Span, reverse: boolean, visitor: Visitor): boolean {
    const dirty = leaf
      .dirtyPositions(this.memtables)
      .filter((position) => span.start <= position && position < span.end);
    // The next one to visit is at the end.
    if (!reverse) dirty.reverse();
    let going = true;
    const visitDirty = (position: Position, inBase?: RecordBytes): void => {
      const record = this.memtables.get(position);
      const current = record === undefined ? inBase : record;
      if (current) going = visitor(position, current);
    };
    this.base.items.visit(span, reverse, (position, record) => {
      for (let next = dirty.at(-1); going && next !== undefined; next = dirty.at(-1)) {
        if (reverse ? next < position : next > position) break;
        dirty.pop();
        visitDirty(next, next === position ? record : undefined);
        if (next === position) return going;
      }
      going &&= visitor(position, record);
      return going;
    });
    while (going && dirty.length > 0) visitDirty(dirty.pop() as Position);
    return going;
  }
}

function account(leaf: MerkleLeaf, position: Position, before: Share | undefined, after: Share | undefined): void {
  if (before) leaf.digest.remove(before);
  if (after) leaf.digest.add(after);
  if (!(before && after) && position === leaf.start) leaf.orphaned = !after;
}
