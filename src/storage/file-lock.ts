import { closeSync, constants, openSync } from "node:fs";
import { endianness } from "node:os";
import { getSystemErrorName } from "node:util";
import { PRIVATE_FILE } from "./durable-file.js";

/** Node passes these flags on to the system, but has no name for them. */
const O_EXLOCK_WINDOWS = 0x1000_0000;
const O_EXLOCK_BSD = 0x20;
/** From Linux's fcntl.h. This lock belongs to the open file, so it also parts two peers in one process. */
const F_OFD_SETLK = 37;
const F_WRLCK = 1;
const FLOCK_BYTES = 32;

/**
 * Locks a file, and returns its descriptor, or `undefined` if another holds it. The kernel keeps the lock until the
 * descriptor closes, so it holds between containers, and neither `kill -9` nor a power cut leaves a stale one.
 */
export async function tryLockFile(path: string): Promise<number | undefined> {
  const flags = constants.O_RDWR | constants.O_CREAT;
  if (process.platform === "linux") return openThenLock(path, flags);
  const isWindows = process.platform === "win32";
  try {
    return openSync(path, flags | (isWindows ? O_EXLOCK_WINDOWS : O_EXLOCK_BSD | constants.O_NONBLOCK), PRIVATE_FILE);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === (isWindows ? "EBUSY" : "EAGAIN")) return undefined;
    throw error;
  }
}

/** Linux cannot lock as it opens, and Node has no `fcntl`. koffi calls it, and is built for both glibc and musl. */
async function openThenLock(path: string, flags: number): Promise<number | undefined> {
  const { default: koffi } = await import("koffi");
  const fcntl = koffi.load(null).func("int fcntl(int fd, int command, ...)");
  // A `struct flock` starts with the lock's type. Zeros in the other fields mean the whole file.
  const wholeFile = Buffer.alloc(FLOCK_BYTES);
  wholeFile[`writeInt16${endianness()}`](F_WRLCK);
  const fd = openSync(path, flags, PRIVATE_FILE);
  if (fcntl(fd, F_OFD_SETLK, "void *", wholeFile) === 0) return fd;
  const code = getSystemErrorName(-koffi.errno());
  closeSync(fd);
  if (code === "EAGAIN" || code === "EACCES") return undefined;
  throw new Error(`${code}: cannot lock ${path}`);
}
