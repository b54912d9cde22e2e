import type { Position } from "../ring/position.js";
import { hashPosition } from "./entry-index.js";
import type { Sums } from "./sums.js";

/** Each this many bytes of an item add to its chance of starting a segment, so that no segment is slow to scan. */
const BYTES_PER_CHANCE = 4096;
const BOUNDARY_SEED = 0x811c9dc5;

/** The items from `start` to the next segment's start. */
export class Segment {
  /** The base lacks its sums or some of its items. */
  changed = false;
  /** The base has an entry for it. Until then, the entry before it covers its items. */
  stored = false;
  /** What made `start` a boundary is gone, so the next flush joins it to the segment before. */
  orphaned = false;
  private dirty: Position[] = [];
  private isSorted = true;

  constructor(
    readonly start: Position,
    public sums: Sums,
  ) {}

  touch(position: Position): void {
    this.dirty.push(position);
    this.isSorted = false;
    this.changed = true;
  }

  /** Every position at which the base may differ from the overlay, in order. */
  dirtyPositions(): readonly Position[] {
    if (!this.isSorted) this.dirty = this.dirty.sort().filter((position, at, all) => position !== all[at + 1]);
    this.isSorted = true;
    return this.dirty;
  }

  keepDirty(isKept: (position: Position) => boolean): void {
    this.dirty = this.dirty.filter(isKept);
  }

  splitOff(start: Position, sums: Sums): Segment {
    const upper = new Segment(start, sums);
    const dirty = this.dirtyPositions();
    upper.dirty = dirty.filter((position) => position >= start);
    this.dirty = dirty.slice(0, dirty.length - upper.dirty.length);
    this.sums.exclude(sums);
    upper.changed = this.changed = true;
    return upper;
  }

  absorb(next: Segment): void {
    this.sums.include(next.sums);
    for (const position of next.dirty) this.touch(position);
  }
}

/** It depends on the item alone, so replicas agree on their boundaries and a comparison of one span rarely scans. */
export function startsSegment(position: Position, bytes: number, segmentItems: number): boolean {
  return (hashPosition(position, BOUNDARY_SEED) >>> 1) % segmentItems <= bytes / BYTES_PER_CHANCE;
}
