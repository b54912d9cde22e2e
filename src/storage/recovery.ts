import { Buffer } from "node:buffer";
import { hasCode } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { BLOCK_HEADER_BYTES, endOfBlock, isSound } from "./block.js";
import type { Catalog } from "./catalog.js";
import { crc32 } from "./checksum.js";
import { ALL_POSITIONS, Bytes, END_OF_SPACE } from "./entry.js";
import { FileIndex } from "./file-index.js";
import { type File, type Files, nameOf, numbersOf } from "./files.js";
import { changesIn, framesIn } from "./frame.js";
import { IndexBuilder } from "./index-builder.js";
import type { JournalFile } from "./journal-file.js";
import { EMPTY_MANIFEST, MANIFEST, type Manifest } from "./manifest.js";
import { allocate, free } from "./memory.js";
import { MerkleLeaves } from "./merkle-leaves.js";
import { copiesOf, readMirrored } from "./mirrored-file.js";
import { salvage, salvageWhole } from "./salvage.js";
import { type FileInfo, SortedFile } from "./sorted-file.js";
import { type States, stateFileOf, statesAmong } from "./states.js";
import type { Tree } from "./tree.js";
import { Version } from "./version.js";

/** Opens a directory: reads it into a tree, notes all that is wrong with it, and makes it ready for writes. */
export class Recovery {
  /** No store has been here, or its very first write was cut short. */
  private isNew = false;
  /** Whether its two copies agree. */
  private isManifestEven = false;
  /** Something is lost that the manifest does not know of. */
  private hasNewLoss = false;
  /** A crash came between a state's first write and the manifest that names it. */
  private hasUnnamedState = false;
  /** The states whose two copies differ. */
  private readonly unevenStates: string[] = [];
  /** The files of states that have no sound copy. */
  private readonly lostCopies: string[] = [];
  private readonly files: Files;
  private readonly names: string[];

  constructor(
    private readonly tree: Tree,
    private readonly catalog: Catalog,
    private readonly states: States,
    private readonly log: Log,
  ) {
    this.files = catalog.files;
    this.names = this.files.list();
  }

  /** It writes nothing. */
  async read(): Promise<void> {
    const { tree, catalog, names } = this;
    const manifest = await this.readManifest();
    await this.readDigests(manifest);
    await this.readSortedFiles(manifest);
    await this.readStates(manifest);
    await this.replay(manifest);
    this.hasNewLoss = tree.losses.count > 0;
    // Changes in the journal were counted against what could be read before the loss.
    for (const loss of [...manifest.lost, ...tree.losses.spans]) tree.lose(loss, loss.cause);

    const used = new Set([...manifest.files.map(({ number }) => number), manifest.digests?.number]);
    for (const kind of ["sorted", "digests"] as const) {
      const numbers = numbersOf(kind, names);
      catalog.strays.push(...numbers.filter((number) => !used.has(number)).map((number) => nameOf(kind, number)));
      catalog.lastNumber = Math.max(catalog.lastNumber, ...numbers, ...[...used].map((number) => number ?? 0));
    }
    const flushed = numbersOf("journal", names).filter((file) => !tree.journals.has(file));
    catalog.strays.push(...flushed.map((file) => nameOf("journal", file)));
  }

  async tidy(journal: JournalFile): Promise<void> {
    const { tree, catalog, files } = this;
    // A killed peer may have left names, and a last frame, that can be read now but that a power cut would take back.
    await files.syncNames();
    const [file, end] = [...tree.journals].at(-1) as [number, number];
    // Trimming the journal and removing files destroy the evidence of a loss, so the manifest must have it first.
    if (this.isNew || this.hasNewLoss) {
      // The journal may not be synced up to its end until it is trimmed, so this manifest must not say that it is.
      tree.journals.set(file, 0);
      await catalog.save();
      tree.journals.set(file, end);
      await catalog.remove(this.lostCopies);
    }
    await journal.truncate(file, end);
    // If one copy is older and the newer is damaged later, the peer would go back on what it has acted on. A full disk
    // must still serve reads, though, and the scrub tries again.
    const evenOut = this.unevenStates.map((name) => this.states.mend(name, () => {}));
    if (!this.isManifestEven || this.hasNewLoss || this.hasUnnamedState) evenOut.push(catalog.save());
    await Promise.allSettled(evenOut);
    if (this.isManifestEven && tree.losses.count === 0) await catalog.remove(catalog.strays.splice(0));
  }

  private async readManifest(): Promise<Manifest> {
    const { names } = this;
    const { bytes, unsound, agree } = await readMirrored(this.files, MANIFEST);
    this.isManifestEven = agree;
    const journals = numbersOf("journal", names);
    // A manifest is the first thing that a new store writes.
    this.isNew = journals.length + numbersOf("sorted", names).length + statesAmong(names).length === 0;
    if (bytes) {
      const manifest = JSON.parse(bytes.toString()) as Manifest;
      this.isNew &&= manifest.states.length === 0 && manifest.journals.every(([, length]) => length === 0);
      if (!this.isNew)
        for (const copy of unsound) this.tree.report(copy, "is damaged or missing, and is written again");
      this.catalog.stateLoss = manifest.stateLoss;
      return manifest;
    }
    this.isNew &&= !copiesOf(MANIFEST).some((copy) => names.includes(copy));
    if (!this.isNew) this.loseState(MANIFEST);
    return { ...EMPTY_MANIFEST, journals: [[journals[0] ?? 1, 0]] };
  }

  private async readDigests({ digests }: Manifest): Promise<void> {
    const { tree } = this;
    this.catalog.digests = digests;
    if (!digests) return;
    const name = nameOf("digests", digests.number);
    const bytes = await salvageWhole(this.files, name);
    if (bytes && crc32(bytes) === digests.crc) tree.digests.leaves = MerkleLeaves.decode(bytes);
    else {
      tree.report(name, "is damaged or missing, so every item is counted again");
      tree.digests.invalidate(ALL_POSITIONS);
    }
    if (bytes) free(bytes);
  }

  private async readSortedFiles({ files, partitions }: Manifest): Promise<void> {
    const { tree } = this;
    const opened = new Map<number, SortedFile>();
    for (const info of files) opened.set(info.number, await this.openSorted(info));
    tree.version = new Version(
      tree.version.memtables,
      partitions.map(({ start, files }, at) => ({
        start,
        end: partitions[at + 1]?.start ?? END_OF_SPACE,
        files: files.map((number) => opened.get(number) as SortedFile),
      })),
    );
    for (const file of opened.values()) {
      if (!file.isFlawed) continue;
      const { index, info, name } = file;
      const problem = file.file ? "is cut short or has a damaged index" : "is missing";
      tree.report(name, problem);
      const start = index.blocks > 0 ? index.spanOf(0, index.blocks).end : info.start;
      tree.loseFrom(file, { start, end: info.end }, `${name} ${problem}`);
    }
  }

  private async openSorted(info: FileInfo): Promise<SortedFile> {
    const file = await this.files.open(nameOf("sorted", info.number));
    const stored = file && (await salvage(this.files, file, allocate(info.indexBytes), info.blockBytes));
    const isWhole = stored !== undefined && crc32(stored, info.salt) === info.indexCrc;
    const sorted = new SortedFile(
      info,
      file,
      isWhole ? new FileIndex(stored) : await this.reindex(file, info),
      this.tree,
    );
    sorted.isFlawed = !isWhole;
    return sorted;
  }

  /** An index of the blocks before the first bad one. */
  private async reindex(file: File | undefined, { blockBytes, salt }: FileInfo): Promise<FileIndex> {
    const bytes = new Bytes(
      file ? await salvage(this.files, file, Buffer.allocUnsafeSlow(blockBytes), 0) : Buffer.alloc(0),
    );
    const builder = new IndexBuilder();
    let at = 0;
    while (at + BLOCK_HEADER_BYTES < bytes.buffer.length && isSound(bytes, at, endOfBlock(bytes, at), salt + at)) {
      builder.add(bytes, at, at);
      at = endOfBlock(bytes, at);
    }
    return builder.finish(at, async () => {});
  }

  private async readStates(manifest: Manifest): Promise<void> {
    for (const name of new Set([...manifest.states, ...statesAmong(this.names)])) {
      const { bytes, unsound, agree } = await readMirrored(this.files, stateFileOf(name));
      if (!bytes) {
        this.loseState(stateFileOf(name));
        this.lostCopies.push(...unsound);
        continue;
      }
      // The manifest names a state only once both its copies have been written.
      for (const copy of manifest.states.includes(name) ? unsound : []) {
        this.tree.report(copy, "is damaged or missing, and is written again");
      }
      if (!agree) this.unevenStates.push(name);
      this.hasUnnamedState ||= !manifest.states.includes(name);
      this.states.values.set(name, bytes);
      this.catalog.states.add(name);
    }
  }

  /** With its map or its votes gone, a peer cannot tell which requests it has promised to refuse. */
  private loseState(name: string): void {
    this.tree.report(name, "and its copy are both damaged or missing");
    this.catalog.stateLoss = `${name} and its copy are both damaged or missing`;
    this.tree.lose(ALL_POSITIONS, this.catalog.stateLoss);
  }

  private async replay({ journals }: Manifest): Promise<void> {
    const { tree } = this;
    const reached = new Map(journals);
    const first = Math.min(...reached.keys());
    const found = numbersOf("journal", this.names).filter((file) => file >= first);
    const files = [...new Set([...reached.keys(), ...found])].sort((a, b) => a - b);
    for (const file of files) {
      const isLast = file === files.at(-1);
      if (isLast && file > first) tree.seal(file);
      const name = nameOf("journal", file);
      // The zeros that stand in for a bad sector would pass for the end of the journal, and hide the frames there.
      let unreadableAt: number | undefined;
      const journal = await salvageWhole(this.files, name, (start) => {
        unreadableAt ??= start;
      });
      const damagedAt =
        this.replayFile(file, journal ?? Buffer.alloc(0), reached.get(file) ?? 0, isLast) ?? unreadableAt;
      if (journal) free(journal);
      // A store creates its first journal before it takes any write, so only a new store may lack one.
      if (journal ? damagedAt === undefined : this.isNew) continue;
      const problem = journal ? `is damaged at offset ${damagedAt}` : "is missing";
      tree.report(name, problem);
      // Nothing says which keys the bad frames held.
      tree.lose(ALL_POSITIONS, `${name} ${problem}`);
    }
  }

  /**
   * Returns where the file is damaged, if it is. A frame is begun only when the one before it is synced, so a bad one is
   * a torn write only if nothing follows it, and if the manifest does not say that the file was ever synced past it.
   */
  private replayFile(file: number, journal: Buffer, reached: number, isLast: boolean): number | undefined {
    let end = 0;
    let damagedAt: number | undefined;
    for (const { offset, bytes } of framesIn(journal, file)) {
      if (offset !== end) damagedAt ??= end;
      if (!bytes) continue;
      try {
        this.tree.addFrame(changesIn(bytes));
      } catch (error) {
        if (!hasCode(error, "invalid") && !hasCode(error, "too-large")) throw error;
        damagedAt ??= offset;
      }
      end = offset + bytes.length;
    }
    this.tree.journals.set(file, end);
    if (end < reached || (end < journal.length && !isLast)) return damagedAt ?? end;
    if (journal.subarray(end).some((byte) => byte !== 0)) {
      this.log.warn({ path: this.files.pathOf(nameOf("journal", file)), offset: end }, "Trimming an unfinished write");
    }
    return damagedAt;
  }
}
