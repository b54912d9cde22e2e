import { type Position, wordAt } from "../ring/position.js";
import type { MerkleLeaf } from "./merkle-leaf.js";

/** Merkle leaves in order. */
export class MerkleLeaves {
  private readonly leaves: MerkleLeaf[] = [];
  /** The `headOf` each start. A search through the strings themselves would miss the cache twice at every step. */
  private readonly heads: number[] = [];

  get length(): number {
    return this.leaves.length;
  }

  at(index: number): MerkleLeaf {
    return this.leaves[index] as MerkleLeaf;
  }

  after(index: number): MerkleLeaf | undefined {
    return this.leaves[index + 1];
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

  insert(index: number, leaf: MerkleLeaf): void {
    this.leaves.splice(index, 0, leaf);
    this.heads.splice(index, 0, headOf(leaf.start));
  }

  remove(index: number): void {
    this.leaves.splice(index, 1);
    this.heads.splice(index, 1);
  }
}

/** The first eight bytes as a number. Rounding may make two heads equal, but never puts them out of order. */
function headOf(position: Position): number {
  return wordAt(position, 0) * 2 ** 32 + wordAt(position, 4);
}
