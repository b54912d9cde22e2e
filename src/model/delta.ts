// An earlier value, kept as its difference from the current one. Most patches change a few bytes of a document, so a
// record can remember what hundreds of them returned in little more room than one takes.
import { NO_BYTES } from "../base/bytes.js";

/** The value is the first `head` bytes of its base, then `middle`, then the last `tail` bytes of the base. */
export interface Delta {
  readonly head: number;
  readonly middle: Buffer;
  readonly tail: number;
}

export function deltaOf(value: Buffer, base: Buffer): Delta {
  if (value === base) return { head: value.length, middle: NO_BYTES, tail: 0 };
  const shortest = Math.min(value.length, base.length);
  let [head, tail] = [0, 0];
  while (head < shortest && value[head] === base[head]) head++;
  while (head + tail < shortest && value[value.length - 1 - tail] === base[base.length - 1 - tail]) tail++;
  return { head, middle: value.subarray(head, value.length - tail), tail };
}

export function applyDelta({ head, middle, tail }: Delta, base: Buffer): Buffer {
  return Buffer.concat([base.subarray(0, head), middle, base.subarray(base.length - tail)]);
}

/** The same value against a new base. `step` is the old base as a delta against the new one. */
export function rebase(delta: Delta, oldBase: Buffer, step: Delta): Delta {
  const { length } = oldBase;
  // A value equal to its base can be cut anywhere, and `step` has found the best place.
  if (delta.middle.length === 0 && delta.head + delta.tail === length) return step;
  const [head, tail] = [Math.min(delta.head, step.head), Math.min(delta.tail, step.tail)];
  if (head === delta.head && tail === delta.tail) return delta;
  const parts = [
    oldBase.subarray(head, delta.head),
    delta.middle,
    oldBase.subarray(length - delta.tail, length - tail),
  ];
  return { head, middle: Buffer.concat(parts), tail };
}
