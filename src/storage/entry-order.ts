import { compareKeys, headOf } from "./entry.js";

const CHUNK_KEYS = 128;

/** Pairs of a key's head and its offset. */
interface Chunk {
  readonly pairs: Float64Array;
  count: number;
  /** This many are in order. The rest were only appended, since a search in a cold chunk misses the cache at each step. */
  sorted: number;
}

/** Of flushed memtables. They would otherwise pile up until a full garbage collection, and leave holes in the heap. */
export const sparePairs: Float64Array[] = [];

/** A place in the order: before the key with this index in this chunk. */
export interface Place {
  chunk: number;
  index: number;
}

/** The keys of one buffer in order, as a B-tree of two levels. Every method is given that buffer's view. */
export class EntryOrder {
  private chunks: Chunk[] = [newChunk()];
  /** The first pair of every chunk but the first, so that the upper level is searched as the lower one is. */
  private firsts: Float64Array = new Float64Array(2);

  insert(view: DataView, at: number): void {
    const head = headOf(view, at);
    const number = countBelow(this.firsts, this.chunks.length - 1, view, view, at, head);
    const chunk = this.chunks[number] as Chunk;
    chunk.pairs[2 * chunk.count] = head;
    chunk.pairs[2 * chunk.count + 1] = at;
    if (++chunk.count === CHUNK_KEYS) this.split(view, number);
  }

  /** The place after every key below this one. */
  seek(view: DataView, key: DataView): Place {
    const head = headOf(key, 0);
    const chunk = countBelow(this.firsts, this.chunks.length - 1, view, key, 0, head);
    const { pairs, count } = this.sorted(view, chunk) as Chunk;
    return { chunk, index: countBelow(pairs, count, view, key, 0, head) };
  }

  /** Moves the place past one key and returns its offset, or 0 at the end. */
  step(view: DataView, place: Place, reverse: boolean): number {
    let chunk = this.chunks[place.chunk];
    if (chunk && place.index === (reverse ? 0 : chunk.count)) {
      place.chunk += reverse ? -1 : 1;
      chunk = this.sorted(view, place.chunk);
      place.index = reverse ? (chunk?.count ?? 0) : 0;
    }
    return chunk ? offsetIn(chunk.pairs, reverse ? --place.index : place.index++) : 0;
  }

  copy(): EntryOrder {
    const copy = new EntryOrder();
    copy.chunks = this.chunks.map(({ pairs, count, sorted }) => ({ pairs: pairs.slice(), count, sorted }));
    copy.firsts = this.firsts.slice();
    return copy;
  }

  /** Gives up the memory. Nothing may be asked of it afterwards. */
  free(): void {
    for (const { pairs } of this.chunks.splice(0)) sparePairs.push(pairs);
  }

  private split(view: DataView, number: number): void {
    const lower = this.sorted(view, number) as Chunk;
    const upper = newChunk();
    upper.pairs.set(lower.pairs.subarray(CHUNK_KEYS));
    upper.count = upper.sorted = lower.count = lower.sorted = CHUNK_KEYS / 2;
    const count = this.chunks.length - 1;
    this.chunks.splice(number + 1, 0, upper);
    if (2 * count === this.firsts.length) {
      const grown = new Float64Array(4 * count);
      grown.set(this.firsts);
      this.firsts = grown;
    }
    insertPair(this.firsts, count, number, upper.pairs[0] as number, offsetIn(upper.pairs, 0));
  }

  private sorted(view: DataView, number: number): Chunk | undefined {
    const chunk = this.chunks[number];
    for (; chunk && chunk.sorted < chunk.count; chunk.sorted++) {
      const { pairs, sorted } = chunk;
      const head = pairs[2 * sorted] as number;
      const at = offsetIn(pairs, sorted);
      insertPair(pairs, sorted, countBelow(pairs, sorted, view, view, at, head), head, at);
    }
    return chunk;
  }
}

function newChunk(): Chunk {
  return { pairs: sparePairs.pop() ?? new Float64Array(2 * CHUNK_KEYS), count: 0, sorted: 0 };
}

/** As an integer. Given a float once, V8 would compile every function that takes an offset for floats. */
function offsetIn(pairs: Float64Array, index: number): number {
  return (pairs[2 * index + 1] as number) | 0;
}

function insertPair(pairs: Float64Array, count: number, index: number, head: number, at: number): void {
  pairs.copyWithin(2 * index + 2, 2 * index, 2 * count);
  pairs[2 * index] = head;
  pairs[2 * index + 1] = at;
}

function countBelow(
  pairs: Float64Array,
  count: number,
  view: DataView,
  key: DataView,
  at: number,
  head: number,
): number {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >> 1;
    const lead = head - (pairs[2 * middle] as number) || compareKeys(key, at, view, offsetIn(pairs, middle));
    if (lead > 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
