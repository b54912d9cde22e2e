import type { RecordBytes } from "../model/record.js";
import { isEmpty, overlapOf, type Position, type Span } from "../ring/position.js";
import { bloomHash } from "./bloom.js";
import { boundsOf, Merge } from "./cursor.js";
import { type Bytes, type Key, type Lookup, positionIn, recordIn } from "./entry.js";
import { FilePages } from "./file-pages.js";
import type { Memtable } from "./memtable.js";
import type { SortedFile } from "./sorted-file.js";

/**
 * A span of the key space that is compacted by itself, so that no compaction is large. Its files come newest first. One
 * that was flushed just before a split may be in both halves, and each half sees only its own span of it.
 */
export interface Partition extends Span {
  readonly files: readonly SortedFile[];
}

/** Built field by field. Each spread would give it a hidden class of its own, and have V8 compile the lookups again. */
export function partitionOf({ start, end }: Span, files: readonly SortedFile[]): Partition {
  return { start, end, files };
}

/** Returns false to stop. The record is `null` for a deletion marker, and valid only during the call. */
export type EntryVisitor = (position: Position, record: RecordBytes | null) => boolean;

/** The memtables and files of one moment. A flush or a compaction makes a new one. */
export class Version {
  constructor(
    /** Newest first. */
    readonly memtables: readonly Memtable[],
    /** In order, and covering every position. */
    readonly partitions: readonly Partition[],
  ) {}

  get files(): Set<SortedFile> {
    return new Set(this.partitions.flatMap(({ files }) => files));
  }

  /** The most files in any one partition, all of which a lookup may have to ask. */
  get depth(): number {
    return this.partitions.reduce((most, { files }) => Math.max(most, files.length), 0);
  }

  filesAt(position: Position): readonly SortedFile[] {
    return (this.partitions[this.indexAt(position)] as Partition).files;
  }

  inMemory(key: Key): Lookup {
    for (const { entries } of this.memtables) {
      const record = entries.get(key);
      if (record !== undefined) return record;
    }
    return undefined;
  }

  inFiles(position: Position, key: Key): Lookup {
    const hash = bloomHash(key.view, 0);
    for (const file of this.filesAt(position)) {
      const record = file.get(key, hash);
      if (record !== undefined) return record;
    }
    return undefined;
  }

  visit(span: Span, reverse: boolean, visitor: EntryVisitor): void {
    this.visitBytes(span, reverse, (bytes, at) => visitor(positionIn(bytes, at), recordIn(bytes, at)));
  }

  /** As `visit`, with each entry as it lies in memory. */
  visitBytes(span: Span, reverse: boolean, visitor: (bytes: Bytes, at: number) => boolean): void {
    const first = this.indexAt(span.start);
    const last = this.indexAt(span.end);
    for (let step = 0; step <= last - first; step++) {
      const partition = this.partitions[reverse ? last - step : first + step] as Partition;
      const part = overlapOf(span, partition);
      if (isEmpty(part)) continue;
      const bounds = boundsOf(part, reverse);
      const files = partition.files.map((file) => new FilePages(file, bounds));
      const merge = new Merge([...this.memtables.map((memtable) => memtable.pages(bounds)), ...files], bounds);
      let entry = merge.next();
      while (entry && visitor(entry.bytes, entry.at)) entry = merge.next();
      for (const file of files) file.release();
      if (entry) return;
    }
  }

  private indexAt(position: Position): number {
    const { partitions } = this;
    let low = 0;
    for (let high = partitions.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if ((partitions[middle] as Partition).start <= position) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}

/** Those of the files that have keys in a span. */
export function filesIn(span: Span, files: readonly SortedFile[]): SortedFile[] {
  return files.filter(({ info }) => !isEmpty(overlapOf(span, info)));
}
