export interface StoreLimits {
  /** A flush starts at this much in the memtables. More makes flushes cheaper and restarts slower. */
  readonly flushBytes: number;
  /** Writes are refused as `overloaded` while this much waits for the journal or for a flush. */
  readonly memtableBytes: number;
  /** Items in one commit of a flush or one step of `dropSpan`. More is cheaper, and holds up requests for longer. */
  readonly sliceItems: number;
  /** Items in an average leaf. More saves memory, and lengthens the scans at a summary's edges. */
  readonly leafItems: number;
  /** A sync costs more if the file has grown. So a small frame that grows it brings this many zeros, for the next to overwrite. */
  readonly zerosAhead: number;
}

const MIB = 1024 * 1024;

export const DEFAULT_LIMITS: StoreLimits = {
  flushBytes: 64 * MIB,
  memtableBytes: 128 * MIB,
  sliceItems: 1024,
  leafItems: 256,
  zerosAhead: 128 * 1024,
};
