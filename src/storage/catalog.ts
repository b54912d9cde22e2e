import { Buffer } from "node:buffer";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { type Random, randomBelow } from "../base/random.js";
import { batched, Serial } from "../base/serial.js";
import { FileWriter } from "./file-writer.js";
import { type Files, nameOf } from "./files.js";
import { type DigestsFile, MANIFEST, type Manifest } from "./manifest.js";
import { free } from "./memory.js";
import { readMirrored, writeMirrored } from "./mirrored-file.js";
import type { SortedFile } from "./sorted-file.js";
import type { Tree } from "./tree.js";

/**
 * Keeps the directory in step with the tree. The tree moves on as soon as new files are synced, and the files that they
 * replace stay until a manifest without them is.
 */
export class Catalog {
  digests: DigestsFile | undefined = undefined;
  readonly states = new Set<string>();
  stateLoss: string | undefined = undefined;
  lastNumber = 0;
  /** Files that the manifest did not name at the start. While anything is lost, they may be all that is left of it. */
  strays: string[] = [];
  private readonly obsolete = new Set<SortedFile | string>();
  private readonly serial = new Serial();
  private readonly saveInTurn = batched<void, void>(() => this.write(), this.serial);

  constructor(
    readonly files: Files,
    private readonly tree: Tree,
    private readonly random: Random,
    private readonly log: Log,
    private readonly blockBytes: number,
  ) {}

  get hasObsolete(): boolean {
    return [...this.obsolete].some(isUnpinned);
  }

  async newWriter(): Promise<FileWriter> {
    const number = ++this.lastNumber;
    const file = await this.files.create(nameOf("sorted", number));
    return new FileWriter(file, number, randomBelow(this.random, 2 ** 32), this.blockBytes);
  }

  /** For a file that the tree no longer uses. */
  retire(file: SortedFile | string): void {
    this.obsolete.add(file);
  }

  /** Resolves once a manifest that is no older than this call is synced. */
  save(): Promise<void> {
    return this.saveInTurn();
  }

  /** Which of the manifest's copies are damaged or missing. */
  async unsoundCopies(): Promise<readonly string[]> {
    return (await this.serial.run(() => readMirrored(this.files, MANIFEST))).unsound;
  }

  /** For files that no manifest names. One that cannot be removed now is tried again after the next save. */
  async remove(unused: readonly (SortedFile | string)[]): Promise<void> {
    for (const file of unused) {
      const name = typeof file === "string" ? file : file.name;
      try {
        if (typeof file !== "string") {
          free(file.index.buffer);
          await file.file?.close();
        }
        await this.files.remove(name);
      } catch (error) {
        this.log.debug({}, `Could not remove ${name}: ${messageOf(error)}`);
        this.retire(name);
      }
    }
  }

  private async write(): Promise<void> {
    if (this.tree.losses.spans.length === 0) for (const name of this.strays.splice(0)) this.retire(name);
    const unused = [...this.obsolete].filter(isUnpinned);
    await writeMirrored(this.files, MANIFEST, Buffer.from(JSON.stringify(this.describe())));
    void this.remove(unused.filter((file) => this.obsolete.delete(file)));
  }

  private describe(): Manifest {
    const { version, journals, losses } = this.tree;
    return {
      files: [...version.files].map(({ info }) => info),
      partitions: version.partitions.map(({ start, files }) => ({
        start,
        files: files.map(({ info }) => info.number),
      })),
      digests: this.digests,
      journals: [...journals],
      states: [...this.states],
      lost: losses.spans,
      stateLoss: this.stateLoss,
    };
  }
}

function isUnpinned(file: SortedFile | string): boolean {
  return typeof file === "string" || file.pins === 0;
}
