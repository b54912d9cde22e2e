import { BackgroundTask } from "../base/background-task.js";
import { messageOf } from "../base/errors.js";
import { type Background, pacer, unlessClosed } from "./background.js";
import { crc32 } from "./checksum.js";
import { type File, nameOf, writeAt } from "./files.js";
import { FileMerger } from "./merge-files.js";
import type { MerkleLeaves } from "./merkle-leaves.js";
import type { Sealed } from "./tree.js";

const RETRY_MS = 1000;
/** As the next memtable fills from `calm` to `urgent`, a flush gives up its rests. A restart must replay both memtables. */
const FILL = { calm: 0.25, urgent: 0.5 };

/** Writes the sealed memtable as one sorted file for each partition, and then gives up its journal. */
export class Flusher {
  failure: string | undefined = undefined;
  readonly task: BackgroundTask;

  constructor(
    private readonly parts: Background,
    private readonly onFlushed: () => void,
  ) {
    this.task = new BackgroundTask(
      parts,
      "flush",
      () => this.run(),
      () => RETRY_MS,
    );
  }

  private async run(): Promise<void> {
    const { tree, catalog, log, limits } = this.parts;
    const { sealed, version } = tree;
    if (!sealed) return;
    try {
      if (version.memtables.includes(sealed.memtable)) {
        // It names the new journal file, whose loss would otherwise go unnoticed.
        await catalog.save();
        // Each file slows every read, so writes wait for compaction, which wakes this task again.
        if (tree.version.depth >= limits.maxDepth) return;
        await this.write(sealed);
      }
      await catalog.save();
    } catch (error) {
      await unlessClosed(this.parts);
      if (!this.failure) log.error({ error: messageOf(error) }, "Cannot flush to disk; the journal keeps the writes");
      this.failure = messageOf(error);
      throw error;
    }
    if (this.failure) log.info({}, "Flushing to disk works again");
    this.failure = tree.sealed = undefined;
    this.onFlushed();
  }

  private async write(sealed: Sealed): Promise<void> {
    const { tree, catalog, limits } = this.parts;
    const pause = pacer(this.parts, "merge", () => (tree.fill - FILL.calm) / (FILL.urgent - FILL.calm));
    const merger = new FileMerger(catalog, tree, { fileBytes: Infinity, sliceBytes: limits.sliceBytes, pause });
    const digests = { number: ++catalog.lastNumber, crc: 0 };
    const name = nameOf("digests", digests.number);
    const files = await merger
      .complete(async () => {
        for (const { start, end, files } of tree.version.partitions) {
          await merger.add({ start, end, memtable: sealed.memtable, files: [], isBottom: files.length === 0 });
          await merger.endFile();
        }
        digests.crc = await writeLeaves(await catalog.files.create(name), sealed.leaves, pause);
      })
      .catch((error: unknown) => catalog.remove([name]).then(() => Promise.reject(error)));

    // All in one turn, so that no manifest has the files without their digests, or either of them beside the journal.
    tree.installFlush(sealed, files);
    sealed.leaves.free();
    if (catalog.digests) catalog.retire(nameOf("digests", catalog.digests.number));
    catalog.digests = digests;
    for (const file of tree.journals.keys()) {
      if (file < sealed.nextJournal && tree.journals.delete(file)) catalog.retire(nameOf("journal", file));
    }
  }
}

/** Closes the file, and gives its checksum. */
async function writeLeaves(file: File, leaves: MerkleLeaves, pause: () => Promise<void>): Promise<number> {
  let [offset, crc] = [0, 0];
  try {
    for (const slice of leaves.encode()) {
      crc = crc32(slice, crc);
      await writeAt(file, slice, offset);
      offset += slice.length;
      await pause();
    }
  } finally {
    await file.close();
  }
  return crc;
}
