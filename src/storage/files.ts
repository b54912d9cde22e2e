/** An open file. */
export interface File {
  /** Both reads return how many bytes they got, which is fewer than asked for only at the file's end. */
  readSync(into: Buffer, length: number, offset: number): number;
  read(into: Buffer, offset: number): Promise<number>;
  /** At the file's end or over zeros. Calls back once the bytes are synced. After an error, any of them may be there. */
  write(bytes: Buffer, offset: number, done: (error?: Error) => void): void;
  /** All that it keeps is synced when this resolves. */
  truncate(length: number): Promise<void>;
  /** Waits for the reads under way. */
  close(): Promise<void>;
}

/**
 * One flat directory: all that the engine knows of hardware, so that the simulator can run it on files of its own.
 * A power cut may take back any creation, renaming or removal since the last `syncNames`.
 */
export interface Files {
  /** For messages. */
  pathOf(name: string): string;
  list(): string[];
  freeBytes(): number;
  /** `undefined` if there is no such file. */
  open(name: string): Promise<(File & { readonly size: number }) | undefined>;
  /** An empty file, in place of any of that name. */
  create(name: string): Promise<File>;
  /** Atomic. */
  rename(from: string, to: string): Promise<void>;
  /** Does nothing if there is no such file. */
  remove(name: string): Promise<void>;
  syncNames(): Promise<void>;
  /** Waits for what is under way, closes every file, and refuses all later calls. */
  close(): Promise<void>;
}

export type FileKind = "journal" | "sorted" | "digests";

export function nameOf(kind: FileKind, number: number): string {
  return `${String(number).padStart(8, "0")}.${kind}`;
}

/** In rising order. */
export function numbersOf(kind: FileKind, names: readonly string[]): number[] {
  const numbers = names.map((name) => Number.parseInt(name, 10));
  return numbers.filter((number, at) => number > 0 && names[at] === nameOf(kind, number)).sort((a, b) => a - b);
}

export function writeAt(file: File, bytes: Buffer, offset: number): Promise<void> {
  return new Promise((resolve, reject) => file.write(bytes, offset, (error) => (error ? reject(error) : resolve())));
}

/** The bytes are synced when this resolves, but the name is not. */
export async function writeWhole(files: Files, name: string, bytes: Buffer): Promise<void> {
  const file = await files.create(name);
  try {
    await writeAt(file, bytes, 0);
  } finally {
    await file.close();
  }
}
