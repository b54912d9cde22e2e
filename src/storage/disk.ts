import type { Position, Span } from "../ring/position.js";

/** Returns false to stop. `value` is valid only during the call. */
export type Visitor = (key: Position, value: Buffer) => boolean;

/** Byte-string keys in order. It shows committed changes only. */
export interface OrderedTable {
  /** The result is valid only until the next read of any table. */
  peek(key: Position): Buffer | undefined;
  visit(span: Span, reverse: boolean, visitor: Visitor): void;
}

/** A value of `undefined` removes the key. The buffers must stay as they are until the commit ends. */
export type TableChanges = [key: Position, value: Buffer | undefined][];

/** Items and the bookkeeping about them, which change together or not at all. */
export interface Base {
  readonly items: OrderedTable;
  readonly meta: OrderedTable;
  /** Atomic, and synced when it resolves. One at a time. */
  commit(items: TableChanges, meta: TableChanges): Promise<void>;
}

/** Numbered files. One write or truncation runs at a time. */
export interface JournalFiles {
  /** In rising order. */
  list(): number[];
  /** For messages. */
  pathOf(file: number): string;
  /** The bytes are the caller's to keep. */
  read(file: number): Buffer;
  /**
   * At the file's end or over zeros. Creates the file if need be, and calls back once the bytes are synced. After an
   * error, any of them may be there.
   */
  write(file: number, offset: number, bytes: Buffer, done: (error?: Error) => void): void;
  /** Creates the file if need be. All that it keeps is synced when this resolves. */
  truncate(file: number, length: number): Promise<void>;
  /** A power cut may bring the file back. */
  remove(file: number): Promise<void>;
}

/** All that the store knows of hardware, so that the simulator can supply its own. */
export interface Disk {
  readonly base: Base;
  readonly journals: JournalFiles;
  readState(name: string): Buffer | undefined;
  /** Atomic, and synced when it resolves. One at a time. */
  writeState(name: string, bytes: Buffer): Promise<void>;
  /** Only once nothing is in flight. */
  close(): Promise<void>;
}
