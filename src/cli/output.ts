import { randomUUID } from "node:crypto";
import { type BigIntStats, existsSync, fstatSync, fsyncSync, lstatSync, rmSync, statSync } from "node:fs";
import { open, realpath, rename } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import { invalid, type RingletError } from "../base/errors.js";
import { unlessStopped } from "../base/stopping.js";
import { PRIVATE_FILE, syncDirectory } from "../storage/durable-file.js";

const STDOUT = 1;
const STDERR = 2;

/** Where a command's data goes. */
export interface Output {
  /** Whether the data shares standard output, or standard error, which must then carry nothing else. */
  readonly takes: { readonly stdout: boolean; readonly stderr: boolean };
  write(text: string): Promise<void>;
  /** Resolves once all is delivered: for a file, on disk and under its name. */
  finish(): Promise<void>;
  /** Removes an unfinished file. */
  close(): Promise<void>;
}

/** "-", pipes and devices are streamed to. A file, also one behind a link, is replaced only by a whole one. */
export async function openOutput(path: string, overwrite: boolean, signal: AbortSignal): Promise<Output> {
  const refuse = (cause: string): RingletError => invalid(`Cannot write ${path}: ${cause}`);
  if (path === "-") return standardOutput();
  try {
    const found = statSync(path, { bigint: true, throwIfNoEntry: false });
    // Opened afresh, /dev/stdout would lose the shell's `>>`, and a socket cannot be opened at all.
    if (found && isOpenAs(found, STDOUT)) return standardOutput();
    if (found?.isDirectory() || path.endsWith(sep)) throw refuse("it is a folder");
    if (!found && lstatSync(path, { throwIfNoEntry: false })) throw refuse("it is a link to nothing");
    if (found && (found.isFile() || found.isBlockDevice()) && !overwrite) throw inTheWay(path);
    // Opening a named pipe waits for its reader.
    if (found && !found.isFile()) return await unlessStopped(streamTo(path, found), signal);
    return await replace(found ? await realpath(path) : path, overwrite);
  } catch (error) {
    const { syscall, code } = error as NodeJS.ErrnoException;
    throw syscall ? refuse(String(code)) : error;
  }
}

/** A reader that goes away has not got all the data, so that is a failure. */
export function writeStandardOutput(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => (error ? reject(explained(error)) : resolve()));
  });
}

/** True after the shell's `2>&1`. */
export function isStandardErrorMixedIn(): boolean {
  return carriesStandardError(fstatSync(STDOUT, { bigint: true }));
}

function standardOutput(): Output {
  return {
    takes: { stdout: true, stderr: isStandardErrorMixedIn() },
    write: writeStandardOutput,
    finish: async () => (fstatSync(STDOUT).isFile() ? fsyncSync(STDOUT) : undefined),
    close: async () => {},
  };
}

async function streamTo(path: string, found: BigIntStats): Promise<Output> {
  const stream = await open(path, "w");
  return {
    takes: { stdout: false, stderr: carriesStandardError(found) },
    write: (text) => stream.appendFile(text).catch((error: Error) => Promise.reject(explained(error))),
    async finish() {
      if (found.isBlockDevice()) await stream.sync();
      await stream.close();
    },
    // Closing waits for a write under way, which a stalled reader may never take.
    close: async () => void stream.close().catch(() => {}),
  };
}

async function replace(path: string, overwrite: boolean): Promise<Output> {
  const partial = join(dirname(path), `ringlet-${randomUUID()}.partial`);
  const file = await open(partial, "wx", PRIVATE_FILE);
  return {
    takes: { stdout: false, stderr: false },
    write: (text) => file.appendFile(text),
    async finish() {
      await file.sync();
      if (!overwrite && existsSync(path)) throw inTheWay(path);
      await rename(partial, path);
      await syncDirectory(dirname(path));
    },
    async close() {
      await file.close();
      rmSync(partial, { force: true });
    },
  };
}

function carriesStandardError(stats: BigIntStats): boolean {
  return !stats.isCharacterDevice() && isOpenAs(stats, STDERR);
}

function isOpenAs({ dev, ino }: BigIntStats, descriptor: number): boolean {
  const other = fstatSync(descriptor, { bigint: true });
  return dev === other.dev && ino === other.ino;
}

function inTheWay(path: string): RingletError {
  return invalid(`${path} exists: add --overwrite to replace it`);
}

function explained(error: NodeJS.ErrnoException): Error {
  return error.code === "EPIPE" ? new Error("The pipe was closed before the end of the data") : error;
}
