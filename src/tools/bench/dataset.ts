import { randomBelow, seededRandom } from "../../base/random.js";
import { forEachIndex } from "./closed-loop.js";

/** What the workloads need of a system. Every method fails by rejecting. */
export interface Store {
  /** Gives the value. */
  read(key: string): Promise<unknown>;
  /** Serves updates and inserts alike. */
  write(key: string, value: string): Promise<unknown>;
  /** Up to `limit` items in the order of their keys, starting with `from`. */
  scan?(from: string, limit: number): Promise<readonly Scanned[]>;
  readModifyWrite?(key: string, change: (value: unknown) => string): Promise<unknown>;
}

export interface Scanned {
  readonly key: string;
  readonly value?: unknown;
}

/** No two indexes below this share a key. Keys then have 12 characters at most, which V8 builds fastest. */
const KEY_SPACE = 2 ** 29;
const PREFIX = "key";
const MAX_DISTINCT_VALUES = 251;
/** Of the distinct values together, and of the writes under way during a load. */
const MAX_HELD_BYTES = 8 * 1024 * 1024;
const MAX_LOADERS = 256;

const scrambled = (index: number): number => Math.imul(index, 0x9e3779b1) & (KEY_SPACE - 1);

/** Items with neighbouring indexes have distant keys, as under YCSB's hashed order of insertion. */
export function keyAt(index: number): string {
  return PREFIX + scrambled(index);
}

/**
 * Numbered items in one store, and the checked requests on them. Every write gives an item the same value, one of up
 * to 251, so a read shows up a missing, damaged or misplaced value, but not a stale one.
 */
export class Dataset {
  /** Every item below this index is stored. */
  count: number;
  private nextInsert: number;
  private readonly insertedEarly = new Set<number>();
  private readonly failedInserts: number[] = [];
  private lastLoadedKey = "";
  private readonly values: string[];
  /** Made once, and not for each read. Each gives back the value if it is right. */
  private readonly checks: ((found: unknown) => string)[];

  constructor(
    readonly store: Store,
    items: number,
    private readonly valueBytes = 100,
  ) {
    this.count = items;
    this.nextInsert = items;
    const random = seededRandom(valueBytes);
    const letters = Buffer.alloc(valueBytes + MAX_DISTINCT_VALUES).map(() => 97 + randomBelow(random, 26)) as Buffer;
    const length = this.atMost(MAX_DISTINCT_VALUES);
    this.values = Array.from({ length }, (_, at) => letters.toString("latin1", at, at + valueBytes));
    this.checks = this.values.map((value) => (found) => (found === value ? value : wrongValue(found)));
  }

  /** Writes every item. Rejects if any write fails. */
  load(signal?: AbortSignal, onProgress?: (begun: number) => void): Promise<void> {
    return forEachIndex(this.count, { callers: this.atMost(MAX_LOADERS), signal }, (index) => {
      if (keyAt(index) > this.lastLoadedKey) this.lastLoadedKey = keyAt(index);
      if (index % MAX_LOADERS === 0) onProgress?.(index);
      return this.update(index);
    });
  }

  valueAt(index: number): string {
    return this.values[scrambled(index) % this.values.length] as string;
  }

  read(index: number): Promise<unknown> {
    return this.store.read(keyAt(index)).then(this.checkAt(index));
  }

  update(index: number): Promise<unknown> {
    return this.store.write(keyAt(index), this.valueAt(index));
  }

  /** An item counts only once all before it are acknowledged, or a read could rightly find nothing. */
  async insert(): Promise<void> {
    const index = this.failedInserts.pop() ?? this.nextInsert++;
    try {
      await this.update(index);
    } catch (error) {
      this.failedInserts.push(index);
      throw error;
    }
    this.insertedEarly.add(index);
    while (this.insertedEarly.delete(this.count)) this.count++;
  }

  async scan(index: number, limit: number): Promise<void> {
    if (!this.store.scan) throw new Error("This store cannot scan");
    const items = await this.store.scan(keyAt(index), limit);
    if (items[0]?.key !== keyAt(index)) throw new Error("A scan did not begin with its first key");
    let last = "";
    for (const { key, value } of items) {
      if (key <= last) throw new Error("A scan was out of order");
      if (value !== this.values[Number(key.slice(PREFIX.length)) % this.values.length]) wrongValue(value);
      last = key;
    }
    if (items.length > limit || (items.length < limit && last < this.lastLoadedKey)) {
      throw new Error("A scan returned the wrong number of items");
    }
  }

  readModifyWrite(index: number): Promise<unknown> {
    const changed = this.store.readModifyWrite?.(keyAt(index), this.checkAt(index));
    return changed ?? Promise.reject(new Error("This store cannot read, modify and write"));
  }

  private checkAt(index: number): (found: unknown) => string {
    return this.checks[scrambled(index) % this.checks.length] as (found: unknown) => string;
  }

  private atMost(values: number): number {
    return Math.min(values, Math.ceil(MAX_HELD_BYTES / this.valueBytes));
  }
}

function wrongValue(found: unknown): never {
  throw new Error(found === undefined || found === null ? "A read found nothing" : "A read returned the wrong value");
}
