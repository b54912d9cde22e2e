// Finds the runs of bytes that two versions of a value share, in time that is linear in their length.

/** A run of `bytes`, or without them, of the base. */
export interface Piece {
  readonly bytes: Buffer | undefined;
  readonly start: number;
  readonly length: number;
}

/** A shorter match would save little more than its piece costs. */
const ANCHOR_BYTES = 32;

/** Pieces that make up `value`. They are always right, and few unless the two are unlike. */
export function piecesBetween(value: Buffer, base: Buffer): Piece[] {
  const pieces: Piece[] = [];
  const add = (bytes: Buffer | undefined, start: number, length: number): void => {
    if (length > 0) pieces.push({ bytes, start, length });
  };
  const shortest = Math.min(value.length, base.length);
  let [at, tail] = [0, 0];
  while (at < shortest && value[at] === base[at]) at++;
  while (at + tail < shortest && value[value.length - 1 - tail] === base[base.length - 1 - tail]) tail++;
  add(undefined, 0, at);
  const end = value.length - tail;
  // After a change, the two agree again about as far on as the change was long. So each miss looks twice as far.
  for (let shift = 0, skip = 1; at + skip + ANCHOR_BYTES <= end; skip *= 2) {
    let [from, to] = [at + skip, at + skip + ANCHOR_BYTES];
    const found = nearest(base, value.subarray(from, to), from + shift, skip + ANCHOR_BYTES);
    if (found === undefined) continue;
    shift = found - from;
    while (from > at && value[from - 1] === base[from - 1 + shift]) from--;
    while (to < end && value[to] === base[to + shift]) to++;
    add(value, at, from - at);
    add(undefined, from + shift, to - from);
    [at, skip] = [to, 1];
  }
  add(value, at, end - at);
  add(undefined, base.length - tail, tail);
  return pieces;
}

/** The nearest, since in an array of like elements any other match would soon end. */
function nearest(base: Buffer, anchor: Buffer, expected: number, reach: number): number | undefined {
  const start = Math.max(0, expected - reach);
  const window = base.subarray(start, expected + reach + anchor.length);
  const centre = expected - start;
  const [after, before] = [window.indexOf(anchor, centre), window.lastIndexOf(anchor, centre)];
  const found = after < 0 || (before >= 0 && centre - before < after - centre) ? before : after;
  return found < 0 ? undefined : start + found;
}
