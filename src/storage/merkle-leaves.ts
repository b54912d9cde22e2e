import { Reader, Writer } from "../base/bytes.js";
import { headOf, type Position } from "../ring/position.js";
import { END_OF_SPACE } from "./entry.js";
import { free } from "./memory.js";
import { DIGEST_FIELDS, RangeDigest } from "./range-digest.js";

const SLICE_BYTES = 240 * 1024;
const FIRST_ERA = 1;
/** A leaf's row is its digest, and then the era in which it last changed. */
const ROW = DIGEST_FIELDS + 1;
/** In a row's first field, which no fingerprint is. */
const UNCOUNTED = -1;

/**
 * Merkle leaves in order. Each has the items from its start to the next leaf's, and the first starts at "".
 *
 * The digests lie in one array. As objects they cost every write several cache misses, and every flush a copy of each.
 */
export class MerkleLeaves {
  /** Goes up with each `freeze`. */
  era = FIRST_ERA;
  private starts: Position[] = [];
  /** The `headOf` each start. A search through the strings themselves would miss the cache twice at every step. */
  private heads: number[] = [];
  private rows = new Float64Array(ROW);

  /** A digests file: for each leaf, its start (u16 length) and its digest (u32 length, 0 if it has none). */
  static decode(bytes: Buffer): MerkleLeaves {
    const leaves = new MerkleLeaves();
    for (const reader = new Reader(bytes); reader.remaining > 0; ) {
      const at = leaves.length * ROW;
      leaves.insert(leaves.length, reader.latin1(), undefined);
      if (reader.u32() > 0) for (let field = 0; field < DIGEST_FIELDS; field++) leaves.rows[at + field] = reader.f64();
    }
    return leaves;
  }

  /** In slices, each valid until the next. Whole files would stay as holes in the allocator's heap. */
  *encode(): Generator<Buffer> {
    const writer = new Writer();
    for (const [index, start] of this.starts.entries()) {
      const fields = this.isCounted(index) ? DIGEST_FIELDS : 0;
      writer.latin1(start).u32(8 * fields);
      for (let field = 0; field < fields; field++) writer.f64(this.rows[index * ROW + field] as number);
      if (writer.length < SLICE_BYTES && index < this.length - 1) continue;
      yield writer.finish();
      writer.length = 0;
    }
  }

  get length(): number {
    return this.starts.length;
  }

  startOf(index: number): Position {
    return this.starts[index] as Position;
  }

  endOf(index: number): Position {
    return this.starts[index + 1] ?? END_OF_SPACE;
  }

  /** The era in which it last changed. */
  eraOf(index: number): number {
    return this.rows[index * ROW + DIGEST_FIELDS] as number;
  }

  /** False after damage, until its items have been counted again. */
  isCounted(index: number): boolean {
    return this.rows[index * ROW] !== UNCOUNTED;
  }

  /** A copy of its digest, if it is counted. */
  get(index: number, into = new RangeDigest()): RangeDigest | undefined {
    return this.isCounted(index) ? into.load(this.rows, index * ROW) : undefined;
  }

  set(index: number, digest: RangeDigest | undefined): void {
    if (digest) digest.store(this.rows, index * ROW);
    else this.rows[index * ROW] = UNCOUNTED;
    this.rows[index * ROW + DIGEST_FIELDS] = this.era;
  }

  /** The leaves as they are now, whatever changes later. */
  freeze(): MerkleLeaves {
    this.era++;
    const [starts, heads, rows] = [this.starts.slice(), this.heads.slice(), this.rows.slice(0, this.length * ROW)];
    return Object.assign(new MerkleLeaves(), { starts, heads, rows });
  }

  /** Gives up the memory. Nothing may be asked of it afterwards. */
  free(): void {
    free(this.rows);
  }

  /** Of the last leaf that starts at or before the position. */
  indexOf(position: Position): number {
    const { heads } = this;
    const head = headOf(position);
    let low = 0;
    for (let high = heads.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      const lead = head - (heads[middle] as number);
      if (lead > 0 || (lead === 0 && this.startOf(middle) <= position)) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  insert(index: number, start: Position, digest: RangeDigest | undefined): this {
    const end = this.length * ROW;
    if (end === this.rows.length) {
      const grown = new Float64Array(2 * end);
      grown.set(this.rows);
      this.rows = grown;
    }
    this.rows.copyWithin((index + 1) * ROW, index * ROW, end);
    this.starts.splice(index, 0, start);
    this.heads.splice(index, 0, headOf(start));
    this.set(index, digest);
    return this;
  }

  remove(indexes: ReadonlySet<number>): void {
    if (indexes.size === 0) return;
    const kept = [...this.starts.keys()].filter((index) => !indexes.has(index));
    for (const [to, from] of kept.entries()) this.rows.copyWithin(to * ROW, from * ROW, (from + 1) * ROW);
    this.starts = kept.map((index) => this.startOf(index));
    this.heads = kept.map((index) => this.heads[index] as number);
  }
}
