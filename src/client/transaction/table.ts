import { invalid } from "../../base/errors.js";
import { storing } from "../../model/command.js";
import type { Key } from "../../ring/keys.js";
import { checkSeesFields, incrementIntent, type PatchRequest, patchIntent, patchOf } from "../commands.js";
import { andThen, type Format } from "../format.js";
import { formattedItem, type Item, type RawItem } from "../items.js";
import { copyKey } from "../keys.js";
import {
  type GetOptions,
  type IncrementOptions,
  NO_OPTIONS,
  type OptionName,
  type PatchOptions,
  type PutOptions,
  takeOptions,
  ttlMsOf,
} from "../options.js";
import { type CommandIntent, conditionOf } from "../session/strong-operations.js";
import type { Guarded, KeyIn, Timed } from "../typing.js";
import { contentOf, decodeStrictly } from "../values.js";
import type { Run } from "./run.js";

type ReadOptions = Pick<GetOptions<unknown>, "raw">;
type CheckOptions = Pick<PutOptions, "if" | "ifVersion" | "ifAbsent">;
type DeleteOptions = Pick<PutOptions, "if" | "ifVersion">;
type WriteOptions = CheckOptions & Pick<PutOptions, "ttl" | "kind">;
type EditOptions = Pick<PatchOptions, "if" | "ifVersion" | "ttl" | "initialTtl" | "upsert">;
type CountOptions = Pick<IncrementOptions, "ttl" | "initialTtl" | "min" | "max">;

/** The options of each call inside a transaction. */
export const TRANSACTION_OPTIONS = {
  get: ["raw"],
  put: ["if", "ifVersion", "ifAbsent", "ttl", "kind"],
  delete: ["if", "ifVersion"],
  patch: ["if", "ifVersion", "ttl", "initialTtl", "upsert"],
  increment: ["ttl", "initialTtl", "min", "max"],
  check: ["if", "ifVersion", "ifAbsent"],
} as const satisfies Record<string, readonly OptionName[]>;

/**
 * A strong table inside a transaction. Writes wait for the commit, so they give nothing, and throw if their arguments
 * are wrong. Later reads of the same transaction see them.
 */
export class TransactionTable<T = unknown, Sorted extends boolean = boolean, Input = T> {
  /** @internal */
  constructor(
    private readonly run: Run,
    readonly name: string,
    private readonly format: Format,
  ) {}

  get<K extends Key = Key>(key: KeyIn<Sorted, K>, options: { raw: true }): Promise<RawItem | undefined>;
  get<V = T, K extends Key = Key>(key: KeyIn<Sorted, K>, options?: ReadOptions): Promise<Item<V> | undefined>;
  get(key: Key, options: ReadOptions = NO_OPTIONS): Promise<Item<unknown> | undefined> {
    return this.handled(this.read(copyKey(key), options));
  }

  /** The results are in the order of the keys. */
  getMany<V = T, K extends Key = Key>(
    keys: Iterable<KeyIn<Sorted, K>>,
    options?: ReadOptions,
  ): Promise<(Item<V> | undefined)[]>;
  getMany(keys: Iterable<Key>, options: ReadOptions = NO_OPTIONS): Promise<(Item<unknown> | undefined)[]> {
    if (typeof keys === "string" || typeof keys?.[Symbol.iterator] !== "function") {
      return Promise.reject(invalid("getMany takes a list of keys"));
    }
    return this.handled(Promise.all(Array.from(keys, (key) => this.read(copyKey(key), options))));
  }

  put<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    value: Uint8Array,
    options: Guarded<WriteOptions, T, W, D> & Required<Pick<PutOptions, "kind">>,
  ): void;
  put<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    value: Input,
    options?: Guarded<WriteOptions, T, W, D>,
  ): void;
  put(key: Key, value: unknown, given: Omit<WriteOptions, "if"> = NO_OPTIONS): void {
    const options = takeOptions<WriteOptions>(given, TRANSACTION_OPTIONS.put);
    const guards = guardsOf(this.format, options);
    const content = options.kind === undefined ? this.format.encode(value) : contentOf(value, options.kind);
    const intent = andThen(content, (ready): CommandIntent => ({ ...guards, change: storing(ready) }));
    this.run.write(this.name, copyKey(key), intent);
  }

  delete<K extends Key = Key, W extends string = never>(
    key: KeyIn<Sorted, K>,
    options?: Guarded<DeleteOptions, T, W, string>,
  ): void;
  delete(key: Key, given: object = NO_OPTIONS): void {
    const guards = guardsOf(this.format, takeOptions<DeleteOptions>(given, TRANSACTION_OPTIONS.delete));
    this.run.write(this.name, copyKey(key), { ...guards, change: { kind: "delete" } });
  }

  patch<K extends Key = Key, F extends string = string, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    patch: PatchRequest<T, F>,
    options?: Guarded<EditOptions, T, W, D>,
  ): void;
  patch(key: Key, patch: PatchRequest, given: Omit<EditOptions, "if"> = NO_OPTIONS): void {
    const options = takeOptions<EditOptions>(given, TRANSACTION_OPTIONS.patch);
    const { run, name, format } = this;
    run.write(name, copyKey(key), { ...patchIntent(format, patchOf(patch), options), returnsValue: false });
    // A peer knows no schema, and would store an item that this handle could never read again.
    if (format.schema) run.require(name, copyKey(key), (content) => format.check(content, "The patched value"));
  }

  increment<K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    by = 1,
    given: Timed<CountOptions, D> = NO_OPTIONS,
  ): void {
    const options = takeOptions<CountOptions>(given, TRANSACTION_OPTIONS.increment);
    this.run.write(this.name, copyKey(key), incrementIntent(this.format, by, options));
  }

  /** Has the transaction commit only if the item meets a condition, with no need to read it or to write it. */
  check<K extends Key = Key, W extends string = never>(
    key: KeyIn<Sorted, K>,
    options: Guarded<CheckOptions, T, W, string>,
  ): void;
  check(key: Key, given: object): void {
    this.run.write(this.name, copyKey(key), checkIntent(this.format, takeOptions(given, TRANSACTION_OPTIONS.check)));
  }

  /** A transaction holds single items, and could not keep a new one out of a listing. */
  scan(..._options: never[]): never {
    throw invalid("A transaction cannot list items: list them before it, and get each inside it");
  }

  query(..._options: never[]): never {
    return this.scan();
  }

  find(..._options: never[]): never {
    return this.scan();
  }

  private async read(key: Key, given: ReadOptions): Promise<Item<unknown> | undefined> {
    const options = takeOptions(given, TRANSACTION_OPTIONS.get);
    return formattedItem({ key, format: this.format }, await this.run.read(this.name, key), options, decodeStrictly);
  }

  /** A lost attempt rejects all its reads at once. One that the function had yet to await must not end the process. */
  private handled<Result>(reading: Promise<Result>): Promise<Result> {
    reading.catch(() => {});
    return reading;
  }
}

/** @internal */
export function guardsOf(format: Format, options: WriteOptions): Omit<CommandIntent, "change"> {
  const { ifVersion, ifAbsent } = options;
  if (options.if) checkSeesFields(format, "if");
  return { condition: conditionOf(options.if), ttlMs: ttlMsOf(options.ttl), ifVersion, ifAbsent };
}

/** @internal */
export function checkIntent(format: Format, options: CheckOptions): CommandIntent {
  if (!options.if && !options.ifVersion && !options.ifAbsent) throw invalid("check needs if, ifVersion or ifAbsent");
  return { ...guardsOf(format, options), change: { kind: "check" } };
}
