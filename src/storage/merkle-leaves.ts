import { NO_BYTES, Reader, Writer } from "../base/bytes.js";
import { type Position, wordAt } from "../ring/position.js";
import { RangeDigest } from "./range-digest.js";

const ENCODED_AT_ONCE = 4096;
const FIRST_ERA = 1;

/** The items from `start` to the next leaf's start. */
export interface MerkleLeaf {
  readonly start: Position;
  /** Absent after damage, until the items have been counted again. */
  digest: RangeDigest | undefined;
  /** The era in which it last changed. */
  readonly era: number;
}

/** Merkle leaves in order. The first starts at "". */
export class MerkleLeaves {
  /** Goes up with each `freeze`. A leaf of an earlier era may be in a frozen list, so it is copied before it changes. */
  era = FIRST_ERA;
  /** The `headOf` each start. A search through the strings themselves would miss the cache twice at every step. */
  private heads: number[];

  constructor(private leaves: MerkleLeaf[]) {
    this.heads = leaves.map(({ start }) => headOf(start));
  }

  get length(): number {
    return this.leaves.length;
  }

  at(index: number): Readonly<MerkleLeaf> {
    return this.leaves[index] as MerkleLeaf;
  }

  edit(index: number): MerkleLeaf {
    const { start, digest, era } = this.at(index);
    if (era !== this.era) this.leaves[index] = { start, digest: digest?.copy(), era: this.era };
    return this.at(index);
  }

  /** The leaves as they are now, whatever changes later. */
  freeze(): readonly MerkleLeaf[] {
    this.era++;
    return this.leaves.slice();
  }

  /** Of the last leaf that starts at or before the position. */
  indexOf(position: Position): number {
    const { heads } = this;
    const head = headOf(position);
    let low = 0;
    for (let high = heads.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      const lead = head - (heads[middle] as number);
      if (lead > 0 || (lead === 0 && this.at(middle).start <= position)) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  insert(index: number, start: Position, digest: RangeDigest | undefined): void {
    this.leaves.splice(index, 0, { start, digest, era: this.era });
    this.heads.splice(index, 0, headOf(start));
  }

  remove(indexes: ReadonlySet<number>): void {
    if (indexes.size === 0) return;
    this.leaves = this.leaves.filter((_, index) => !indexes.has(index));
    this.heads = this.heads.filter((_, index) => !indexes.has(index));
  }
}

/** A digests file: for each leaf, its start (u16 length) and its digest (u32 length, 0 if it has none). */
export async function encodeLeaves(leaves: readonly MerkleLeaf[], pause: () => Promise<void>): Promise<Buffer> {
  const writer = new Writer();
  for (const [index, { start, digest }] of leaves.entries()) {
    writer.latin1(start).bytes(digest?.encode() ?? NO_BYTES);
    if ((index + 1) % ENCODED_AT_ONCE === 0) await pause();
  }
  return writer.finish();
}

export function decodeLeaves(bytes: Buffer): MerkleLeaf[] {
  const leaves: MerkleLeaf[] = [];
  for (const reader = new Reader(bytes); reader.remaining > 0; ) {
    const [start, digest] = [reader.latin1(), reader.bytes()];
    leaves.push({ start, digest: digest.length > 0 ? RangeDigest.decode(digest) : undefined, era: FIRST_ERA });
  }
  return leaves;
}

/** As an entry's head, from a position. */
function headOf(position: Position): number {
  return wordAt(position, 0) * 2 ** 32 + wordAt(position, 4);
}
