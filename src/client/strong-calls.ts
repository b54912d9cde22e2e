import type { Key } from "../ring/keys.js";
import {
  type PatchRequest,
  patchedItem,
  patchOf,
  runIncrement,
  runPatch,
  runTouch,
  type SizedPatch,
} from "./commands.js";
import type { Item, RawItem } from "./items.js";
import {
  INCREMENT_OPTIONS,
  type IncrementOptions,
  NO_OPTIONS,
  PATCH_OPTIONS,
  type PatchOptions,
  TOUCH_OPTIONS,
  type TouchOptions,
} from "./options.js";
import { checkPatch, needsCheck } from "./patch-check.js";
import type { Reading } from "./session/quorum-operations.js";
import { TableBase } from "./table-base.js";
import type { Guarded, KeyIn, Timed } from "./typing.js";

/** The calls of a table that need it to be strong. */
export class StrongCalls<T, Sorted extends boolean> extends TableBase {
  /** Strong tables only. Changes parts of a JSON value in one step at its owner, and gives the new item. */
  patch<K extends Key = Key, F extends string = string, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    patch: PatchRequest<T, F>,
    options: Guarded<PatchOptions, T, W, D> & { raw: true },
  ): Promise<RawItem>;
  patch<V = T, K extends Key = Key, F extends string = string, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    patch: PatchRequest<V, F>,
    options?: Guarded<PatchOptions, V, W, D>,
  ): Promise<Item<V>>;
  patch<V>(key: Key, patch: PatchRequest, given: Omit<PatchOptions, "if"> = NO_OPTIONS): Promise<Item<V>> {
    return this.onItem("patch", key, given as PatchOptions, PATCH_OPTIONS, (target, own) => {
      const compiled = patchOf(patch);
      const send = (): Promise<Item<V>> =>
        runPatch(target, compiled, own).then((reading) => patchedItem<V>(target, reading, own));
      return needsCheck(target, own) ? checkPatch(target, compiled, own).then(send) : send();
    });
  }

  /**
   * As `patch`, for ways in that have the patch as JSON, and pass the result on undecoded.
   * @internal
   */
  patchItem(key: Key, patch: SizedPatch, options: PatchOptions): Promise<Reading> {
    return this.onItem("patch", key, options, PATCH_OPTIONS, (target, own) => runPatch(target, patch, own));
  }

  /** Strong tables only. Adds to an integer, counting an absent key as 0, and gives the new number. */
  increment<K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    by = 1,
    options: Timed<IncrementOptions, D> = NO_OPTIONS,
  ): Promise<number> {
    return this.incrementItem(key, by, options, ({ value }) => value);
  }

  /**
   * As `increment`, with the version and expiry.
   * @internal
   */
  incrementItem<Result>(
    key: Key,
    by: number,
    options: IncrementOptions,
    present: (item: Item<number>) => Result,
  ): Promise<Result> {
    return this.onItem("increment", key, options, INCREMENT_OPTIONS, (target, own) =>
      runIncrement(target, by, own, present),
    );
  }

  /** Strong tables only. Gives an item a new lifetime from now, and leaves its value alone. `false` if it is absent. */
  touch<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options: Guarded<TouchOptions, T, W, D>,
  ): Promise<boolean> {
    return this.touchItem(key, options as TouchOptions, (item) => item !== undefined);
  }

  /**
   * As `touch`, with the version and expiry.
   * @internal
   */
  touchItem<Result>(
    key: Key,
    options: TouchOptions,
    present: (item: Omit<Item<T>, "value"> | undefined) => Result,
  ): Promise<Result> {
    return this.onItem("touch", key, options ?? NO_OPTIONS, TOUCH_OPTIONS, (target, own) =>
      runTouch(target, own).then(present),
    );
  }
}
