import { BackgroundTask } from "../base/background-task.js";
import { nextTurn } from "../base/clock.js";
import { type Background, pacer } from "./background.js";
import { crc32 } from "./checksum.js";
import { nameOf } from "./files.js";
import { free } from "./memory.js";
import { damageInJournal, type Pause, readThrough } from "./read-through.js";
import { salvageWhole } from "./salvage.js";
import type { SortedFile } from "./sorted-file.js";
import type { States } from "./states.js";
import type { Finding } from "./tree.js";

const FIRST_PASS_MS = 15_000;
const MIN_REST_MS = 60_000;
/** The rest between passes, as a multiple of a pass. Reading everything pushes hot blocks out of the page cache. */
const REST_RATIO = 10;
const RETRY_MS = 1000;

export interface Verification {
  readonly bytes: number;
  readonly findings: readonly Finding[];
}

/** Reads every file, so that damage is found while the other replicas still have good copies. */
export class Scrubber {
  /** Read and checked so far. */
  bytes = 0;
  private readonly suspects = new Set<SortedFile>();
  private readonly rechecking: BackgroundTask;

  constructor(
    private readonly parts: Background,
    private readonly states: States,
    /** Has the journal and the digests written afresh from memory. */
    private readonly flush: () => void,
    private readonly onFlaw: () => void,
  ) {
    const { clock } = parts;
    const pass = async (): Promise<void> => {
      const began = clock.elapsed();
      await this.verify(pacer(parts, "scrub", () => 0));
      scrubbing.wake(Math.max(MIN_REST_MS, (clock.elapsed() - began) * REST_RATIO));
    };
    const scrubbing: BackgroundTask = new BackgroundTask(parts, "scrub", pass, () => FIRST_PASS_MS);
    scrubbing.wake(FIRST_PASS_MS);
    const recheck = async (): Promise<void> => {
      for (const file of this.suspects) {
        await this.checkSorted(file, () => nextTurn(clock));
        this.suspects.delete(file);
      }
    };
    this.rechecking = new BackgroundTask(parts, "check a file that could not be read", recheck, () => RETRY_MS);
  }

  /** Finds out whether a failed read was a bad sector. */
  suspect(file: SortedFile): void {
    this.suspects.add(file);
    this.rechecking.wake();
  }

  async verify(pause: Pause): Promise<Verification> {
    const { tree, catalog } = this.parts;
    const [bytes, found] = [this.bytes, tree.findingCount];
    const report = (copy: string): void => tree.report(copy, "is damaged or missing, and is written again");
    for (const copy of await catalog.unsoundCopies()) report(copy);
    if (tree.findingCount > found) await catalog.save();
    for (const name of this.states.values.keys()) await this.states.mend(name, report);
    this.checkNames();
    await this.checkDigests();
    for (const [file, length] of [...tree.journals]) await this.checkJournal(file, length, pause);
    for (const file of tree.version.files) await this.checkSorted(file, pause);
    const count = tree.findingCount - found;
    return { bytes: this.bytes - bytes, findings: count > 0 ? tree.findings.slice(-count) : [] };
  }

  /** A file that is removed while it is open can still be read, so nothing is lost if it is replaced before a restart. */
  checkNames(): void {
    const { tree, catalog } = this.parts;
    const names = new Set(catalog.files.list());
    for (const file of tree.version.files) if (!names.has(file.name)) this.condemn(file, "is missing");
    for (const [file, length] of tree.journals) {
      if (length > 0 && !names.has(nameOf("journal", file))) this.replaceJournal(file, "is missing");
    }
  }

  /** A file that compaction has replaced needs no check, as compaction read all of it. */
  private async checkSorted(sorted: SortedFile, pause: Pause): Promise<void> {
    const { tree, catalog, limits } = this.parts;
    if (!tree.version.files.has(sorted)) return;
    sorted.pins++;
    try {
      const isIndexSound = await readThrough(catalog.files, sorted, limits.sliceBytes, this.counting(pause));
      if (!isIndexSound) this.condemn(sorted, "has a damaged index");
    } finally {
      sorted.pins--;
    }
  }

  private async checkDigests(): Promise<void> {
    const { tree, catalog } = this.parts;
    const { digests } = catalog;
    if (!digests) return;
    const name = nameOf("digests", digests.number);
    const bytes = await salvageWhole(catalog.files, name);
    this.bytes += bytes?.length ?? 0;
    const isSound = bytes && crc32(bytes) === digests.crc;
    if (bytes) free(bytes);
    if (isSound || catalog.digests !== digests) return;
    tree.report(name, "is damaged or missing, and is written again");
    this.flush();
  }

  private async checkJournal(file: number, length: number, pause: Pause): Promise<void> {
    const { catalog, limits } = this.parts;
    const offset = await damageInJournal(catalog.files, file, length, limits.sliceBytes, this.counting(pause));
    if (offset !== undefined) this.replaceJournal(file, `is damaged at offset ${offset}`);
  }

  private counting(pause: Pause): Pause {
    return (bytes) => {
      this.bytes += bytes;
      return pause(bytes);
    };
  }

  private replaceJournal(file: number, problem: string): void {
    if (!this.parts.tree.journals.has(file)) return;
    this.parts.tree.report(nameOf("journal", file), `${problem}, and its writes are flushed from memory`);
    this.flush();
  }

  private condemn(file: SortedFile, problem: string): void {
    if (file.isFlawed) return;
    file.isFlawed = true;
    this.parts.tree.report(file.name, `${problem}, and is written again`);
    this.onFlaw();
  }
}
