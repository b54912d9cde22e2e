import type { Span } from "../ring/position.js";
import type { Catalog } from "./catalog.js";
import { boundsOf, type Cursor, Merge } from "./cursor.js";
import { isMarker } from "./entry.js";
import { FilePages } from "./file-pages.js";
import type { FileWriter } from "./file-writer.js";
import { nameOf } from "./files.js";
import type { Memtable } from "./memtable.js";
import { type FileWatcher, SortedFile } from "./sorted-file.js";

/** Markers that are left out write nothing but take time, so each step counts as this much of a slice. */
const BYTES_PER_STEP = 64;

/** What to merge within one span, newest first. */
export interface MergeInput extends Span {
  readonly memtable?: Memtable;
  readonly files: readonly SortedFile[];
  /** Nothing older lies under it, so its deletion markers have nothing left to hide. */
  readonly isBottom: boolean;
}

export interface MergeOptions {
  /** A new file begins once one has this many bytes. */
  readonly fileBytes: number;
  /** Of each read and write. */
  readonly sliceBytes: number;
  /** Comes between slices, to let requests run. */
  pause(): Promise<void>;
}

/** The one job of both flush and compaction: merges inputs, given in order, into new sorted files. */
export class FileMerger {
  readonly outputs: SortedFile[] = [];
  private writer: FileWriter | undefined = undefined;

  constructor(
    private readonly catalog: Catalog,
    private readonly watcher: FileWatcher,
    private readonly options: MergeOptions,
  ) {}

  async add(input: MergeInput): Promise<void> {
    const { fileBytes, sliceBytes, pause } = this.options;
    const bounds = boundsOf(input);
    const sources = input.files.map((file) => new FilePages(file, bounds));
    const readAhead = async (): Promise<void> => {
      for (const source of sources) await source.readAhead(sliceBytes);
    };
    await readAhead();
    const merge = new Merge(input.memtable ? [input.memtable.pages(bounds), ...sources] : sources, bounds);
    for (let entry = merge.next(); entry; await pause()) {
      await readAhead();
      this.writer ??= await this.catalog.newWriter();
      const { writer } = this;
      entry = this.copySlice(entry, merge, sources, writer, input.isBottom);
      if (writer.bytes >= fileBytes) await this.endFile();
      else if (writer.unwrittenBytes >= sliceBytes) await writer.write();
    }
    for (const source of sources) source.release();
  }

  /** The next entry begins a new file. */
  async endFile(): Promise<void> {
    const { writer } = this;
    if (!writer || writer.isEmpty) return;
    const { info, index } = await writer.finish(this.options.pause);
    this.outputs.push(new SortedFile(info, writer.file, index, this.watcher));
    this.writer = undefined;
  }

  /** Runs the work and syncs its files, names included. If anything fails, it removes them. */
  async complete(work: () => Promise<void>): Promise<readonly SortedFile[]> {
    try {
      await work();
      await this.endFile();
      await this.catalog.files.syncNames();
      return this.outputs;
    } catch (error) {
      await this.catalog.remove(this.outputs);
      throw error;
    } finally {
      if (this.writer) {
        await this.writer.file.close().catch(() => {});
        await this.catalog.remove([nameOf("sorted", this.writer.number)]);
      }
    }
  }

  /** Copies from `first` on, until a write is due or another step could need a read. Returns the first entry not copied. */
  private copySlice(
    first: Cursor,
    merge: Merge,
    sources: readonly FilePages[],
    writer: FileWriter,
    dropsMarkers: boolean,
  ): Cursor | undefined {
    const { fileBytes, sliceBytes } = this.options;
    let entry: Cursor | undefined = first;
    for (let steps = sliceBytes / BYTES_PER_STEP; entry && steps > 0; steps--) {
      if (!dropsMarkers || !isMarker(entry.bytes.view, entry.at)) writer.add(entry.bytes, entry.at);
      entry = merge.next();
      if (writer.unwrittenBytes >= sliceBytes || writer.bytes >= fileBytes || sources.some(needsRead)) break;
    }
    return entry;
  }
}

function needsRead(source: FilePages): boolean {
  return source.needsRead;
}
