import { RingletError } from "../base/errors.js";
import { type Content, TOMBSTONE } from "../storage/content.js";
import { type Item, itemOf, latestExpiry, type RawItem } from "./items.js";
import {
  checkOptions,
  DELETE_OPTIONS,
  type DeleteOptions,
  GET_OPTIONS,
  type GetOptions,
  PUT_OPTIONS,
  type PutOptions,
  type ReadOptions,
  ttlMsOf,
  UPDATE_OPTIONS,
  type UpdateOptions,
} from "./options.js";
import { Read, type Reading, Write, type WriteResult } from "./quorum-operations.js";
import type { Session } from "./session.js";
import { encodeBytes, encodeValue } from "./values.js";
import { inWindow } from "./window.js";

const NO_OPTIONS = {};

/** The items of one table. Every method rejects with a `RingletError`, and never throws. */
export class Table<T = unknown> {
  constructor(
    protected readonly session: Session,
    readonly name: string,
  ) {}

  get(key: string, options: GetOptions<Uint8Array> & { raw: true }): Promise<RawItem | undefined>;
  get<V = T>(key: string, options?: GetOptions<V>): Promise<Item<V> | undefined>;
  get<V>(key: string, options: GetOptions<V> = NO_OPTIONS): Promise<Item<V> | undefined> {
    return this.read(key, options, (reading) => itemOf(reading, options));
  }

  /**
   * A key as it is stored, absence and conflicts included, for ways in that pass values on undecoded.
   * @internal
   */
  read<Result>(key: string, options: ReadOptions, present: (reading: Reading) => Result): Promise<Result> {
    try {
      checkOptions(options, GET_OPTIONS);
      return new Read(this.session, this.name, key, { quorum: options.r, sloppy: options.sloppy }, present).run();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  put(key: string, value: Uint8Array, options: PutOptions & Required<Pick<PutOptions, "kind">>): Promise<WriteResult>;
  put(key: string, value: T, options?: PutOptions): Promise<WriteResult>;
  put(key: string, value: unknown, options: PutOptions = NO_OPTIONS): Promise<WriteResult> {
    try {
      checkOptions(options, PUT_OPTIONS);
      if (options.kind === undefined) return this.write(key, encodeValue(value), options);
      if (value instanceof Uint8Array) return this.write(key, encodeBytes(value, options.kind), options);
      throw new RingletError("invalid", "The option kind is for a Uint8Array: other values have their own kind");
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Succeeds whether or not the key exists. */
  async delete(key: string, options: DeleteOptions = NO_OPTIONS): Promise<WriteResult> {
    checkOptions(options, DELETE_OPTIONS);
    return this.write(key, TOMBSTONE, options);
  }

  /** Reads, applies `change` and writes after what it read, so that a concurrent update is never lost. */
  async update<V = T>(
    key: string,
    change: (value: V | undefined) => V | Promise<V>,
    options: UpdateOptions<V> = NO_OPTIONS,
  ): Promise<Item<V>> {
    checkOptions(options, UPDATE_OPTIONS);
    const { r, w, sloppy, merge, ttl } = options;
    const ttlMs = ttlMsOf(ttl);
    if (!merge) {
      throw new RingletError("invalid", "On a quorum table, update needs a merge function for concurrent updates");
    }
    const reading = await this.read(key, { r, sloppy }, (read) => read);
    const value = await change(reading.contents.length > 0 ? itemOf(reading, { merge })?.value : undefined);
    const expiry = ttlMs > 0 ? this.session.clock.now() + ttlMs : latestExpiry(reading.contents);
    const content = { ...encodeValue(value), expiresAt: expiry };
    const written = await this.write(key, content, { w, sloppy, ttl, after: reading.version });
    const item = { value, expiresAt: expiry > 0 ? new Date(expiry) : undefined, ...written };
    return reading.basis === "quorum" ? item : { ...item, sloppy: true };
  }

  /** The results are in the order of the keys. */
  getMany<V = T>(keys: Iterable<string>, options?: GetOptions<V>): Promise<(Item<V> | undefined)[]> {
    return inWindow(keys, (key) => this.get<V>(key, options));
  }

  /** Not atomic: if it rejects, some of the items may have been written. A repeated key ends with its last value. */
  async putMany(
    entries: Iterable<readonly [key: string, value: T]>,
    options: Pick<PutOptions, "w" | "sloppy" | "ttl"> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    checkOptions(options, ["w", "sloppy", "ttl"]);
    const latest = new Map<string, Promise<WriteResult>>();
    return inWindow(entries, (entry) => {
      if (!Array.isArray(entry)) throw new RingletError("invalid", "putMany takes [key, value] pairs");
      const [key, value] = entry;
      const put = (): Promise<WriteResult> => this.put(key, value, options);
      const written = latest.get(key)?.then(put) ?? put();
      latest.set(key, written);
      return written;
    });
  }

  private write(key: string, content: Content, options: PutOptions): Promise<WriteResult> {
    const { w: quorum, sloppy, after, ttl, ifVersion, ifAbsent } = options;
    if (ifVersion !== undefined || ifAbsent) {
      throw new RingletError(
        "invalid",
        "A quorum table cannot check a condition: that needs a strong table. To keep concurrent writes, use after",
      );
    }
    return new Write(this.session, this.name, key, { content, quorum, sloppy, after, ttlMs: ttlMsOf(ttl) }).run();
  }
}
