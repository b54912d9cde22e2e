import { constants, fdatasync, readdirSync, readFileSync, statSync, write } from "node:fs";
import { type FileHandle, open, rm, truncate } from "node:fs/promises";
import { join } from "node:path";
import type { JournalFiles } from "./disk.js";
import { PRIVATE_FILE, syncDirectory } from "./durable-file.js";

const FILE_NAME = /^(\d+)\.journal$/;
/** It saves a second trip to the thread pool, but only on Linux does it empty the drive's cache as `fdatasync` does. */
const SYNC_ON_WRITE = process.platform === "linux" ? constants.O_DSYNC : 0;
/** A drive that is told to discard a whole journal at once holds up every sync for tens of milliseconds. */
const FREED_AT_ONCE = 1024 * 1024;

export class JournalDirectory implements JournalFiles {
  private current: { file: number; handle: FileHandle } | undefined;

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
    if (this.current?.file !== file) {
      this.switchTo(file).then(() => this.write(file, offset, bytes, done), done);
      return;
    }
    const { fd } = this.current.handle;
    write(fd, bytes, 0, bytes.length, offset, (error, written) => {
      if (error) done(error);
      else if (written < bytes.length) this.write(file, offset + written, bytes.subarray(written), done);
      else if (SYNC_ON_WRITE) done();
      else fdatasync(fd, (syncError) => done(syncError ?? undefined));
    });
  }

  async truncate(file: number, length: number): Promise<void> {
    const handle = await this.switchTo(file);
    await handle.truncate(length);
    await handle.datasync();
  }

  async remove(file: number): Promise<void> {
    const path = this.pathOf(file);
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    for (let left = size - FREED_AT_ONCE; left > 0; left -= FREED_AT_ONCE) await truncate(path, left);
    await rm(path, { force: true });
  }

  async close(): Promise<void> {
    const { current } = this;
    this.current = undefined;
    await current?.handle.close();
  }

  private async switchTo(file: number): Promise<FileHandle> {
    await this.close();
    const handle = await open(this.pathOf(file), constants.O_WRONLY | constants.O_CREAT | SYNC_ON_WRITE, PRIVATE_FILE);
    try {
      // A power cut could otherwise take the file's name, and with it every synced write inside.
      await syncDirectory(this.directory);
    } catch (error) {
      await handle.close();
      throw error;
    }
    this.current = { file, handle };
    return handle;
  }
}
