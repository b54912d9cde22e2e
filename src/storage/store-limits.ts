export interface StoreLimits {
  /** A flush starts at this much in the memtable. More means less compaction, and slower restarts. */
  readonly flushBytes: number;
  /** Or at this many keys, since a restart takes far longer over a new key than over an overwrite. */
  readonly flushKeys: number;
  /**
   * The first flush after a start comes at this much, counting what was replayed. V8 compiles the write path for the cases
   * that it has seen, and throws that code away if a flush was not among them. Under load, that stalls requests for half a second.
   */
  readonly firstFlushBytes: number;
  /** Writes are refused as `overloaded` while this much waits for the journal or for a flush. */
  readonly memtableBytes: number;
  /** For the records that were read lately. */
  readonly cacheBytes: number;
  /** A lookup reads and checks one block. Smaller is faster, and makes the index in memory larger. */
  readonly blockBytes: number;
  /** A partition splits above this. Smaller means shorter compactions, and more files for each flush. */
  readonly partitionBytes: number;
  /** Flushes wait for compaction while some partition has this many files. */
  readonly maxDepth: number;
  /** What a flush, compaction or scrub gets through in one turn. More is cheaper, and holds up requests for longer. */
  readonly sliceBytes: number;
  /** The same for `dropSpan`, in items. */
  readonly sliceItems: number;
  /** Items in an average Merkle leaf. More saves memory, and lengthens the scans at a digest's edges. */
  readonly leafItems: number;
  /** A sync costs more if the file has grown. So a small frame that grows it brings this many zeros, for the next to overwrite. */
  readonly zerosAhead: number;
}

const KIB = 1024;
const MIB = 1024 * KIB;

export const DEFAULT_LIMITS: StoreLimits = {
  flushBytes: 64 * MIB,
  flushKeys: 160_000,
  firstFlushBytes: 256 * KIB,
  memtableBytes: 128 * MIB,
  cacheBytes: 32 * MIB,
  blockBytes: 768,
  partitionBytes: 128 * MIB,
  maxDepth: 24,
  sliceBytes: 512 * KIB,
  sliceItems: 1024,
  leafItems: 256,
  zerosAhead: 128 * KIB,
};
