// An earlier value, kept as its difference from a later one, its _base_. Most patches change a few bytes of a document,
// so a record can remember what hundreds of them returned in little more room than one takes.
import { NO_BYTES, Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { type Piece, piecesBetween } from "./diff.js";

/** Each piece is its length (u32), and then its offset in the base (u32), or `LITERAL` and its bytes. */
export type Delta = Buffer;
/** The value is its base. */
export const UNCHANGED: Delta = NO_BYTES;

const LITERAL = 0xffff_ffff;
/** A longer list costs more to carry through a chain than its bytes do to copy. */
const MAX_CARRIED_PIECES = 64;

export function deltaOf(value: Buffer, base: Buffer): Delta {
  return value === base || value.equals(base) ? UNCHANGED : encode(piecesBetween(value, base));
}

/** The same value against a new base. `step` is the old base as a delta against the new one. */
export function rebase(delta: Delta, step: Delta): Delta {
  if (step.length === 0) return delta;
  return delta.length === 0 ? step : encode(through(decode(delta), decode(step)));
}

/** The first delta is against `base`, and each of the others against the value before it. */
export function applyDeltas(chain: readonly Delta[], base: Buffer): Buffer {
  const join = (pieces: Piece[]): Buffer =>
    Buffer.concat(pieces.map(({ bytes = base, start, length }) => bytes.subarray(start, start + length)));
  let pieces: Piece[] = [{ bytes: base, start: 0, length: base.length }];
  for (const delta of chain) {
    if (delta.length > 0) pieces = through(decode(delta), pieces);
    if (pieces.length <= MAX_CARRIED_PIECES) continue;
    const bytes = join(pieces);
    pieces = [{ bytes, start: 0, length: bytes.length }];
  }
  return join(pieces);
}

/** Gives the value's length. Throws unless the delta fits a base of this length. */
export function checkDelta(delta: Delta, baseLength: number): number {
  let total = delta.length === 0 ? baseLength : 0;
  // Without `decode`, since a replica checks hundreds of deltas in each round of a hot key.
  for (const reader = new Reader(delta); reader.remaining > 0; ) {
    const length = reader.u32();
    const start = reader.u32();
    if (start === LITERAL) reader.skip(length);
    else if (start + length > baseLength) throw invalid("Malformed record: a delta reaches past its base");
    total += length;
  }
  checkValueBytes(total);
  return total;
}

/** Replaces each piece that lies in the base with the base's own pieces there. */
function through(pieces: readonly Piece[], base: readonly Piece[]): Piece[] {
  const result: Piece[] = [];
  // Pieces seldom go backwards, so one pass over the base nearly always serves them all.
  let [at, offset] = [0, 0];
  for (const piece of pieces) {
    if (piece.bytes) result.push(piece);
    for (let from = piece.start, end = from + piece.length; !piece.bytes && from < end; ) {
      while (from < offset) offset -= (base[--at] as Piece).length;
      while (from >= offset + (base[at] as Piece).length) offset += (base[at++] as Piece).length;
      const { bytes, start, length } = base[at] as Piece;
      const taken = Math.min(end, offset + length) - from;
      result.push({ bytes, start: start + from - offset, length: taken });
      from += taken;
    }
  }
  return result;
}

function encode(pieces: readonly Piece[]): Delta {
  // No bytes would mean `UNCHANGED`.
  if (pieces.length === 0) return new Writer(8).u32(0).u32(LITERAL).finish();
  const writer = new Writer(pieces.reduce((sum, { bytes, length }) => sum + 8 + (bytes ? length : 0), 0));
  for (const { bytes, start, length } of pieces) {
    writer.u32(length).u32(bytes ? LITERAL : start);
    if (bytes) writer.rest(bytes.subarray(start, start + length));
  }
  return writer.finish();
}

function decode(delta: Delta): Piece[] {
  const pieces: Piece[] = [];
  for (const reader = new Reader(delta); reader.remaining > 0; ) {
    const length = reader.u32();
    const start = reader.u32();
    const isLiteral = start === LITERAL;
    pieces.push({ bytes: isLiteral ? delta : undefined, start: isLiteral ? reader.skip(length) : start, length });
  }
  return pieces;
}
