import { type File, type Files, nameOf } from "./files.js";

/** Keeps the journal's current file open, and creates it if need be. One write or truncation runs at a time. */
export class JournalFile {
  private current: { number: number; file: File } | undefined = undefined;

  constructor(private readonly files: Files) {}

  write(number: number, offset: number, bytes: Buffer, done: (error?: Error) => void): void {
    if (this.current?.number === number) this.current.file.write(bytes, offset, done);
    else this.open(number).then((file) => file.write(bytes, offset, done), done);
  }

  async truncate(number: number, length: number): Promise<void> {
    await (await this.open(number)).truncate(length);
  }

  private async open(number: number): Promise<File> {
    const { files, current } = this;
    if (current?.number === number) return current.file;
    this.current = undefined;
    await current?.file.close();
    const name = nameOf("journal", number);
    const file = (await files.open(name)) ?? (await files.create(name));
    // A power cut could otherwise take the file's name, and with it every synced write inside.
    await files.syncNames().catch((error: unknown) => file.close().then(() => Promise.reject(error)));
    this.current = { number, file };
    return file;
  }
}
