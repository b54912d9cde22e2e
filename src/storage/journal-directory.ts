import { constants, fdatasync, readdirSync, readFileSync, statSync, writev } from "node:fs";
import { type FileHandle, open, rm, truncate } from "node:fs/promises";
import { join } from "node:path";
import type { JournalFiles } from "./disk.js";
import { PRIVATE_FILE, syncDirectory } from "./durable-file.js";

const FILE_NAME = /^(\d+)\.journal$/;
/** It saves a second trip to the thread pool, but only on Linux does it empty the drive's cache as `fdatasync` does. */
const SYNC_ON_WRITE = process.platform === "linux" ? constants.O_DSYNC : 0;
/** A drive that is told to discard a whole journal at once holds up every sync for tens of milliseconds. */
const FREED_AT_ONCE = 1024 * 1024;
/**
 * A sync costs more if the file has grown, since its new size must be synced too. So a small write that makes it grow
 * brings zeros for the next ones to overwrite. For large writes, that would only double the bytes.
 */
const ZEROS_AHEAD = Buffer.alloc(128 * 1024);
const MAX_SMALL_WRITE_BYTES = 8 * 1024;

interface OpenFile {
  readonly file: number;
  readonly handle: FileHandle;
  /** Of the last write. */
  end: number;
  /** With the zeros. */
  size: number;
}

export class JournalDirectory implements JournalFiles {
  private current: OpenFile | undefined;

  constructor(private readonly directory: string) {}

  list(): number[] {
    return readdirSync(this.directory)
      .flatMap((name) => FILE_NAME.exec(name)?.[1] ?? [])
      .map(Number)
      .sort((a, b) => a - b);
  }

  pathOf(file: number): string {
    return join(this.directory, `${String(file).padStart(8, "0")}.journal`);
  }

  read(file: number): Buffer {
    return readFileSync(this.pathOf(file));
  }

  write(file: number, offset: number, bytes: Buffer, done: (error?: Error) => void): void {
    const { current } = this;
    if (current?.file !== file) {
      this.switchTo(file).then(() => this.write(file, offset, bytes, done), done);
      return;
    }
    const { fd } = current.handle;
    const bringsZeros = bytes.length <= MAX_SMALL_WRITE_BYTES && offset + bytes.length > current.size;
    writev(fd, bringsZeros ? [bytes, ZEROS_AHEAD] : [bytes], offset, (error, written) => {
      if (error) {
        done(error);
        return;
      }
      current.end = offset + Math.min(written, bytes.length);
      current.size = Math.max(current.size, offset + written);
      if (written < bytes.length) this.write(file, offset + written, bytes.subarray(written), done);
      else if (SYNC_ON_WRITE) done();
      else fdatasync(fd, (syncError) => done(syncError ?? undefined));
    });
  }

  async truncate(file: number, length: number): Promise<void> {
    await cut(await this.switchTo(file), length);
  }

  async remove(file: number): Promise<void> {
    const path = this.pathOf(file);
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    for (let left = size - FREED_AT_ONCE; left > 0; left -= FREED_AT_ONCE) await truncate(path, left);
    await rm(path, { force: true });
  }

  async close(): Promise<void> {
    // Zeros that stay behind the last file's frames do no harm.
    await this.dropZeros().catch(() => {});
    await this.letGo();
  }

  private async dropZeros(): Promise<void> {
    const { current } = this;
    if (current && current.size > current.end) await cut(current, current.end);
  }

  private async letGo(): Promise<void> {
    const { current } = this;
    this.current = undefined;
    await current?.handle.close();
  }

  private async switchTo(file: number): Promise<OpenFile> {
    // Once a later file exists, zeros in this one count as damage.
    await this.dropZeros();
    await this.letGo();
    const handle = await open(this.pathOf(file), constants.O_WRONLY | constants.O_CREAT | SYNC_ON_WRITE, PRIVATE_FILE);
    try {
      // A power cut could otherwise take the file's name, and with it every synced write inside.
      await syncDirectory(this.directory);
    } catch (error) {
      await handle.close();
      throw error;
    }
    this.current = { file, handle, end: 0, size: 0 };
    return this.current;
  }
}

async function cut(journal: OpenFile, length: number): Promise<void> {
  journal.end = length;
  await journal.handle.truncate(length);
  await journal.handle.datasync();
  journal.size = length;
}
