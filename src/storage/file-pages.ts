import type { Bounds, Page, Pages } from "./cursor.js";
import type { Bytes } from "./entry.js";
import { borrow, giveBack } from "./memory.js";
import type { SortedFile } from "./sorted-file.js";

/** Most scans are short, so a first read is too, and each next one is twice as long. */
const FIRST_READ_BYTES = 6 * 1024;
const MAX_READ_BYTES = 128 * 1024;

/** A sorted file's blocks within some bounds, many to a read. */
export class FilePages implements Pages {
  /** The blocks in [first, end) are yet to be read. */
  private first: number;
  private end: number;
  private readBytes = FIRST_READ_BYTES;
  private ahead: Page | undefined = undefined;
  /** Of the last two pages that were read. When another is needed, the cursor has left the older one. */
  private readonly buffers: Bytes[] = [];

  constructor(
    private readonly file: SortedFile,
    private readonly bounds: Bounds,
  ) {
    const { from, to, reverse } = bounds;
    this.first = Math.max(0, file.index.blockAt(reverse ? to : from));
    this.end = Math.min(file.index.blocks, file.index.blockAt(reverse ? from : to) + 1);
  }

  /** Whether `next` would go to the disk. */
  get needsRead(): boolean {
    return this.ahead === undefined && this.first < this.end;
  }

  next(): Page | undefined {
    const { ahead, file, buffers } = this;
    this.ahead = undefined;
    if (ahead || this.first >= this.end) return ahead;
    // On a slow disk it is the number of reads that holds the thread, so each is as long as can be.
    const [first, end] = this.take(file.isSlow ? MAX_READ_BYTES : this.readBytes);
    this.readBytes = Math.min(this.readBytes * 2, MAX_READ_BYTES);
    if (buffers.length === 0) buffers.push(borrow());
    // The cursor has left even the latest page.
    const page = file.pageOf(file.readSync(first, end, buffers.at(-1)), first, end);
    if (this.bounds.reverse) page.starts.reverse();
    return page;
  }

  /** Its pages are invalid from now on. */
  release(): void {
    for (const bytes of this.buffers.splice(0)) giveBack(bytes);
  }

  /** Reads the next page without holding the thread. Only going forwards. */
  async readAhead(maxBytes: number): Promise<void> {
    if (!this.needsRead) return;
    const { file, buffers } = this;
    const [first, end] = this.take(maxBytes);
    const bytes = await file.read(first, end, buffers.length === 2 ? buffers.shift() : borrow());
    buffers.push(bytes);
    this.ahead = file.pageOf(bytes, first, end);
  }

  /** As many of the next blocks as fit in this many bytes, and at least one. A hole comes alone, as it is never read. */
  private take(maxBytes: number): [first: number, end: number] {
    const { index, holes } = this.file;
    const fit = (first: number, end: number): boolean =>
      first >= this.first &&
      end <= this.end &&
      !holes.has(first) &&
      !holes.has(end - 1) &&
      index.offsetOf(end) - index.offsetOf(first) <= maxBytes;
    if (this.bounds.reverse) {
      const { end } = this;
      let first = end - 1;
      while (fit(first - 1, end)) first--;
      this.end = first;
      return [first, end];
    }
    const { first } = this;
    let end = first + 1;
    while (fit(first, end + 1)) end++;
    this.first = end;
    return [first, end];
  }
}
