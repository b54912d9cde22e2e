import type { ItemTarget } from "./calls.js";
import type { UpdateOptions } from "./options.js";

/** What an update's function gives to write nothing. The update then gives the item that it read. */
export const KEEP: unique symbol = Symbol.for("ringlet.keep");
/** What an update's function gives to delete the item. */
export const REMOVE: unique symbol = Symbol.for("ringlet.remove");

export type Updated<V> = V | typeof KEEP | typeof REMOVE;

export interface Update<V> extends ItemTarget {
  readonly change: (value: V | undefined) => Updated<V> | Promise<Updated<V>>;
  readonly options: UpdateOptions<V>;
}
