import { RingletError } from "./errors.js";

export const MAX_KEY_BYTES = 2048;
const MAX_SORT_BYTES = 1024;
export const MAX_VALUE_BYTES = 1024 * 1024;
export const MAX_CONFLICTS = 100;
/** Each coordinator admits `MAX_CONFLICTS` by its own copy, so merging leaves more, which must restore and import. */
export const MAX_LOADED_CONFLICTS = 10_000;
/** Of one transaction: the items that it reads or writes, and the bytes of its values, patches and conditions. */
export const MAX_TRANSACTION_ITEMS = 100;
export const MAX_TRANSACTION_BYTES = 4 * MAX_VALUE_BYTES;
/** A transaction's writes to one item travel in one request, and are run in one turn. */
export const MAX_WRITES_PER_ITEM = 100;
export const MAX_ITEM_WRITE_BYTES = 3 * MAX_VALUE_BYTES;

export function checkKeyBytes(length: number): void {
  if (length < 1) throw new RingletError("invalid", "The key is empty: a key has 1 to 2,048 bytes");
  if (length > MAX_KEY_BYTES) {
    throw new RingletError("too-large", `The key has ${length} bytes of UTF-8: the limit is 2,048`);
  }
}

export function checkSortBytes(length: number): void {
  if (length > MAX_SORT_BYTES)
    throw new RingletError("too-large", `The sort key has ${length} bytes of UTF-8: the limit is 1,024`);
}

export function checkValueBytes(length: number): void {
  if (length > MAX_VALUE_BYTES) {
    throw new RingletError("too-large", "The value is over the limit of 1 MiB (1,048,576 bytes): split it across keys");
  }
}

/** One page is read in one turn of the event loop. */
export const MAX_PAGE_ITEMS = 1024;
export const MAX_PAGE_BYTES = 512 * 1024;
