import { closeSync, constants, fdatasync, readdirSync, readSync, statfsSync, statSync, write } from "node:fs";
import { type FileHandle, open, rm, truncate } from "node:fs/promises";
import { join } from "node:path";
import { Queue } from "../base/queue.js";
import { PRIVATE_FILE, renameFile, syncDirectory } from "./durable-file.js";
import type { File, Files } from "./files.js";

/** It saves a second trip to the thread pool, but only on Linux does it empty the drive's cache as `fdatasync` does. */
const SYNC_ON_WRITE = process.platform === "linux" ? constants.O_DSYNC : 0;
/** A drive that is told to discard a whole file at once holds up every sync for tens of milliseconds. */
const FREED_AT_ONCE = 2 * 1024 * 1024;
/** Node's pool serves its queue in order, so reads from a slow disk must leave a thread for the journal. */
export const READS_AT_ONCE = Math.max(1, (Number(process.env.UV_THREADPOOL_SIZE) || 4) - 1);

/** A directory of the operating system's. `lock` is a descriptor that is closed with it. */
export class RealFiles implements Files {
  private readonly handles = new Set<FileHandle>();
  private readonly waitingReads = new Queue<() => void>();
  private reading = 0;
  private underWay = 0;
  private onDrained: (() => void) | undefined = undefined;

  constructor(
    private readonly directory: string,
    private readonly lock?: number,
    private readonly access: number = constants.O_RDWR,
  ) {}

  pathOf(name: string): string {
    return join(this.directory, name);
  }

  list(): string[] {
    return readdirSync(this.directory);
  }

  freeBytes(): number {
    const { bavail, bsize } = statfsSync(this.directory);
    return bavail * bsize;
  }

  open(name: string): Promise<(File & { size: number }) | undefined> {
    return this.track(async () => {
      const size = statSync(this.pathOf(name), { throwIfNoEntry: false })?.size;
      return size === undefined ? undefined : { ...(await this.openWith(name, 0)), size };
    });
  }

  create(name: string): Promise<File> {
    return this.track(() => this.openWith(name, constants.O_CREAT | constants.O_TRUNC));
  }

  rename(from: string, to: string): Promise<void> {
    return this.track(() => renameFile(this.pathOf(from), this.pathOf(to)));
  }

  remove(name: string): Promise<void> {
    return this.track(async () => {
      const path = this.pathOf(name);
      const stats = statSync(path, { throwIfNoEntry: false });
      // Another link is somebody's copy of the directory, which must stay whole.
      const size = stats?.nlink === 1 ? stats.size : 0;
      for (let left = size - FREED_AT_ONCE; left > 0; left -= FREED_AT_ONCE) await truncate(path, left);
      await rm(path, { force: true });
    });
  }

  syncNames(): Promise<void> {
    return this.track(() => syncDirectory(this.directory));
  }

  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      this.onDrained = resolve;
      if (this.underWay === 0) resolve();
    });
    await Promise.allSettled([...this.handles].map((handle) => handle.close()));
    if (this.lock !== undefined) closeSync(this.lock);
  }

  private async openWith(name: string, flags: number): Promise<File> {
    const handle = await open(this.pathOf(name), this.access | SYNC_ON_WRITE | flags, PRIVATE_FILE);
    this.handles.add(handle);
    return {
      readSync: (into, length, offset) => readSync(handle.fd, into, 0, length, offset),
      read: (into, offset) => this.read(handle, into, offset),
      write: (bytes, offset, done) => this.write(handle, bytes, offset, done),
      truncate: (length) => this.track(() => handle.truncate(length).then(() => handle.datasync())),
      close: () => handle.close().finally(() => this.handles.delete(handle)),
    };
  }

  private async read(handle: FileHandle, into: Buffer, offset: number): Promise<number> {
    if (this.reading < READS_AT_ONCE) this.reading++;
    else await new Promise<void>((resolve) => this.waitingReads.push(resolve));
    try {
      return (await handle.read(into, 0, into.length, offset)).bytesRead;
    } finally {
      const next = this.waitingReads.shift();
      if (next) next();
      else this.reading--;
    }
  }

  /** With callbacks, since every put waits for this. */
  private write(handle: FileHandle, bytes: Buffer, offset: number, done: (error?: Error) => void): void {
    const end = (error: Error | null): void => {
      this.end();
      done(error ?? undefined);
    };
    const writeFrom = (from: number): void =>
      write(handle.fd, bytes, from, bytes.length - from, offset + from, (error, written) => {
        if (!error && from + written < bytes.length) writeFrom(from + written);
        else if (error || SYNC_ON_WRITE) end(error);
        else fdatasync(handle.fd, end);
      });
    this.underWay++;
    if (this.onDrained) end(this.closedError());
    else writeFrom(0);
  }

  /** Once the lock is given up, another peer may open the directory, so no change may still be on its way then. */
  private async track<T>(change: () => Promise<T>): Promise<T> {
    if (this.onDrained) throw this.closedError();
    this.underWay++;
    return change().finally(() => this.end());
  }

  private end(): void {
    if (--this.underWay === 0) this.onDrained?.();
  }

  private closedError(): Error {
    return new Error(`${this.directory} is closed`);
  }
}
