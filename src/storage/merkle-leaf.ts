import type { Position } from "../ring/position.js";
import { hashPosition } from "./entry-index.js";
import type { Address } from "./memtable.js";
import type { Memtables } from "./memtables.js";
import type { RangeDigest } from "./range-digest.js";

/** Each this many bytes of an item add to its chance of starting a leaf, so that no leaf is slow to scan. */
const BYTES_PER_CHANCE = 4096;
const BOUNDARY_SEED = 0x811c9dc5;
const NONE: readonly Position[] = [];

/** The items from `start` to the next leaf's start. */
export class MerkleLeaf {
  /** The base lacks its digest or some of its items. */
  changed = false;
  /** The base has an entry for it. Until then, the entry before it covers its items. */
  stored = false;
  /** If not, its digest are still those of the base, and leave out its dirty items. */
  isCounted = true;
  /** What made `start` a boundary is gone, so the next flush joins it to the leaf before. */
  orphaned = false;
  /** Writes since `dirty` was last brought up to date. Kept as strings, they would weigh on every garbage collection. */
  private touched: Address[] | undefined;
  /** In order. */
  private dirty = NONE;
  /** What the commit that is under way holds, in order. */
  private flushing = NONE;
  /** Every entry from here on is among `touched` or `dirty`. */
  private listedFrom: Address = 1;

  constructor(
    readonly start: Position,
    public digest: RangeDigest,
  ) {}

  /** Notes a write. `replaced` is the key's entry before it, or 0. */
  touch(address: Address, replaced: Address): void {
    this.changed = true;
    if (replaced >= this.listedFrom) return;
    if (this.touched) this.touched.push(address);
    else this.touched = [address];
  }

  /** Every position at which the base may differ from the memtables, in order. */
  dirtyPositions(memtables: Memtables): readonly Position[] {
    if (this.touched) {
      this.dirty = union(
        this.dirty,
        this.touched.map((address) => memtables.positionAt(address)),
      );
      this.touched = undefined;
    }
    return this.flushing.length > 0 ? union(this.flushing, this.dirty) : this.dirty;
  }

  /** A commit has taken its digest and all its dirty items. */
  beginFlush(memtables: Memtables): void {
    this.flushing = this.dirtyPositions(memtables);
    this.dirty = NONE;
    this.listedFrom = memtables.active.end;
    this.changed = false;
    this.stored = true;
  }

  endFlush(): void {
    this.flushing = NONE;
  }

  splitOff(memtables: Memtables, start: Position, digest: RangeDigest): MerkleLeaf {
    const upper = new MerkleLeaf(start, digest);
    upper.dirty = this.dirtyPositions(memtables).filter((position) => position >= start);
    upper.listedFrom = this.listedFrom;
    upper.isCounted = this.isCounted;
    this.dirty = this.dirty.filter((position) => position < start);
    this.flushing = this.flushing.filter((position) => position < start);
    this.digest.exclude(digest);
    upper.changed = this.changed = true;
    return upper;
  }

  absorb(memtables: Memtables, next: MerkleLeaf): void {
    this.digest.include(next.digest);
    this.dirty = this.dirtyPositions(memtables).concat(next.dirtyPositions(memtables));
  }
}

function union(a: readonly Position[], b: readonly Position[]): Position[] {
  return a
    .concat(b)
    .sort()
    .filter((position, at, all) => position !== all[at + 1]);
}

/** It depends on the item alone, so replicas agree on their boundaries and a comparison of one span rarely scans. */
export function startsLeaf(position: Position, bytes: number, leafItems: number): boolean {
  return (hashPosition(position, BOUNDARY_SEED) >>> 1) % leafItems <= bytes / BYTES_PER_CHANCE;
}
