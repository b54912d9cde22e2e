import { NO_BYTES } from "../base/bytes.js";
import type { Span } from "../ring/position.js";
import { Bytes, compareKeys, headOf, Key } from "./entry.js";

/** Some entries, in the direction of travel. */
export interface Page {
  readonly bytes: Bytes;
  readonly starts: readonly number[];
}

/** A memtable's or a file's entries in some bounds. The first and last page may go past them. */
export interface Pages {
  next(): Page | undefined;
}

/** A span to travel through, from its start or in reverse from its end. */
export interface Bounds {
  readonly from: Key;
  readonly to: Key;
  readonly reverse: boolean;
}

export function boundsOf({ start, end }: Span, reverse = false): Bounds {
  return { from: Key.of(reverse ? end : start), to: Key.of(reverse ? start : end), reverse };
}

const NOTHING = new Bytes(NO_BYTES);

/** Stands at one entry of some pages. */
export class Cursor {
  bytes = NOTHING;
  at = 0;
  head = 0;
  isDone = false;
  private starts: readonly number[] = [];
  private index = 0;

  constructor(
    private readonly pages: Pages,
    private readonly bounds: Bounds,
  ) {
    do this.advance();
    while (!this.isDone && !this.hasReached(bounds.from));
  }

  advance(): void {
    while (this.index === this.starts.length) {
      const page = this.pages.next();
      if (!page) {
        this.isDone = true;
        return;
      }
      ({ bytes: this.bytes, starts: this.starts } = page);
      this.index = 0;
    }
    this.at = this.starts[this.index++] as number;
    this.head = headOf(this.bytes.view, this.at);
    this.isDone = this.hasReached(this.bounds.to);
  }

  compare({ head, bytes, at }: Cursor): number {
    return this.head - head || compareKeys(this.bytes.view, this.at, bytes.view, at);
  }

  /** A bound lies just below its key. */
  private hasReached({ head, view }: Key): boolean {
    return (this.head - head || compareKeys(this.bytes.view, this.at, view, 0)) < 0 === this.bounds.reverse;
  }
}

/**
 * Gives each key once, with its newest entry. That entry is the key's whole record, so older ones are passed over and
 * never merged into it: a key that was purged and written again would get back what it had before.
 */
export class Merge {
  private readonly cursors: Cursor[];
  private readonly direction: number;
  private current: Cursor | undefined = undefined;

  /** The sources come newest first. */
  constructor(sources: readonly Pages[], bounds: Bounds) {
    this.cursors = sources.map((pages) => new Cursor(pages, bounds));
    this.direction = bounds.reverse ? -1 : 1;
  }

  /** The result is valid until the next call. */
  next(): Cursor | undefined {
    const { cursors, current } = this;
    if (current) {
      for (const other of cursors)
        if (other !== current && !other.isDone && other.compare(current) === 0) other.advance();
      current.advance();
    }
    let first: Cursor | undefined;
    for (const cursor of cursors) {
      if (!cursor.isDone && (!first || cursor.compare(first) * this.direction < 0)) first = cursor;
    }
    this.current = first;
    return first;
  }
}
