import { hasCode, invalid, type RingletError } from "../../base/errors.js";
import { addConflicts } from "../../client/conflicts.js";
import type { PutOptions } from "../../client/options.js";
import type { Table } from "../../client/table.js";
import type { Key } from "../../ring/keys.js";
import type { Entry } from "./json-lines.js";
import { atLine } from "./text.js";

export interface NumberedEntry extends Entry {
  readonly line: number;
}

export type LoadOptions = Pick<PutOptions, "w" | "sloppy">;

const MAX_WRITES = 512;
const MAX_WRITE_BYTES = 8 * 1024 * 1024;

/** Keeps a bounded number of writes under way. Those to one key are made in the order given. */
export class Loader {
  written = 0;
  /** Also true when only part of an entry was stored, or a write is in doubt. */
  mayHaveChanged = false;
  private readonly underWay = new Set<string>();
  private bytes = 0;
  private failure: RingletError | undefined = undefined;
  private wake: (() => void) | undefined = undefined;

  /** Throws the first failure so far, naming its line. */
  async add(table: Table, entries: readonly NumberedEntry[], options: LoadOptions = {}): Promise<void> {
    for (const entry of entries) {
      const id = idOf(entry.key);
      while (this.underWay.size >= MAX_WRITES || this.bytes >= MAX_WRITE_BYTES || this.underWay.has(id))
        await this.oneEnds();
      if (this.failure) throw this.failure;
      const bytes = entry.contents.reduce((sum, content) => sum + content.bytes.length, 0);
      this.underWay.add(id);
      this.bytes += bytes;
      const end = (): void => {
        this.underWay.delete(id);
        this.bytes -= bytes;
        this.wake?.();
      };
      this.store(table, entry, options).then(
        () => {
          this.written++;
          end();
        },
        (error: unknown) => {
          this.mayHaveChanged ||= hasCode(error, "outcome-unknown");
          this.failure ??= atLine(entry.line, error);
          end();
        },
      );
    }
  }

  async finish(): Promise<void> {
    while (this.underWay.size > 0) await this.oneEnds();
    if (this.failure) throw this.failure;
  }

  /** The first value overwrites whatever is there. The others replace nothing, and so stand beside it. */
  private async store(table: Table, { key, contents: [first, ...others] }: Entry, options: LoadOptions): Promise<void> {
    if (!first) throw invalid("An item needs a value");
    await table.write(key, first, options);
    this.mayHaveChanged = true;
    if (others.length > 0) await addConflicts(table, key, others, options);
  }

  private oneEnds(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }
}

export function idOf(key: Key): string {
  return typeof key === "string" ? key : JSON.stringify(key);
}
