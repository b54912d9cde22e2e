// Checks JSON as UTF-8 bytes, and builds nothing. Each function gives the offset after what it passes over, or `UNSURE`.

/** For what is not JSON, or is nested too deeply to tell. No function passes over anything from here. */
export const UNSURE = -1;

const code = (char: string): number => char.charCodeAt(0);
export const QUOTE = code('"');
export const BACKSLASH = code("\\");
export const OPEN_OBJECT = code("{");
const CLOSE_OBJECT = code("}");
const OPEN_ARRAY = code("[");
const CLOSE_ARRAY = code("]");
const COMMA = code(",");
const COLON = code(":");
const SPACE = code(" ");
const MINUS = code("-");
const PLUS = code("+");
const POINT = code(".");
const ZERO = code("0");
const NINE = code("9");
const LOWER_CASE = 0x20;
const LETTER_E = code("e");
const LETTER_U = code("u");
const ESCAPED = Array.from('"\\/bfnrt', code);
const FOUR_HEX = /^[\da-fA-F]{4}$/;
const WORDS = ["true", "false", "null"];

/** Hears where a member's name, with its quotes, and its value lie. */
export type OnMember = (nameAt: number, nameEnd: number, valueAt: number, valueEnd: number) => void;

export function endOfSpace(bytes: Buffer, at: number): number {
  for (; at >= 0 && at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte > SPACE || (byte !== SPACE && byte !== 0x0a && byte !== 0x0d && byte !== 0x09)) break;
  }
  return at;
}

/** Of an object or an array. */
export function endOfContainer(bytes: Buffer, start: number, depth: number, onMember?: OnMember): number {
  const close = bytes[start] === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
  let at = endOfSpace(bytes, start + 1);
  if (bytes[at] === close) return at + 1;
  for (; ; at = endOfSpace(bytes, at + 1)) {
    const nameAt = at;
    let nameEnd = at;
    if (close === CLOSE_OBJECT) {
      nameEnd = bytes[at] === QUOTE ? endOfString(bytes, at) : UNSURE;
      at = endOfSpace(bytes, nameEnd);
      if (bytes[at] !== COLON) return UNSURE;
      at = endOfSpace(bytes, at + 1);
    }
    const end = endOfValue(bytes, at, depth);
    if (end === UNSURE) return UNSURE;
    onMember?.(nameAt, nameEnd, at, end);
    at = endOfSpace(bytes, end);
    if (bytes[at] !== COMMA) return bytes[at] === close ? at + 1 : UNSURE;
  }
}

export function startsNumber(byte: number | undefined): boolean {
  return byte === MINUS || isDigit(byte);
}

function endOfValue(bytes: Buffer, at: number, depth: number): number {
  const first = bytes[at];
  if (first === QUOTE) return endOfString(bytes, at);
  if (startsNumber(first)) return endOfNumber(bytes, at);
  if (first === OPEN_OBJECT || first === OPEN_ARRAY) return depth > 0 ? endOfContainer(bytes, at, depth - 1) : UNSURE;
  for (const word of WORDS) if (spells(bytes, at, word)) return at + word.length;
  return UNSURE;
}

/** Whether the bytes from here on begin with this ASCII text. */
export function spells(bytes: Buffer, at: number, text: string): boolean {
  for (let i = 0; i < text.length; i++) if (bytes[at + i] !== text.charCodeAt(i)) return false;
  return true;
}

function endOfString(bytes: Buffer, start: number): number {
  for (let at = start + 1, { length } = bytes; at < length; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) return at + 1;
    if (byte < SPACE) return UNSURE;
    if (byte !== BACKSLASH) continue;
    const next = bytes[++at] as number;
    if (next === LETTER_U ? !FOUR_HEX.test(bytes.toString("latin1", at + 1, at + 5)) : !ESCAPED.includes(next)) break;
  }
  return UNSURE;
}

function endOfNumber(bytes: Buffer, start: number): number {
  let at = bytes[start] === MINUS ? start + 1 : start;
  at = bytes[at] === ZERO ? at + 1 : endOfDigits(bytes, at);
  if (bytes[at] === POINT) at = endOfDigits(bytes, at + 1);
  if (((bytes[at] ?? 0) | LOWER_CASE) !== LETTER_E) return at;
  return endOfDigits(bytes, bytes[at + 1] === MINUS || bytes[at + 1] === PLUS ? at + 2 : at + 1);
}

function endOfDigits(bytes: Buffer, start: number): number {
  let at = start;
  while (isDigit(bytes[at])) at++;
  return at > start ? at : UNSURE;
}

function isDigit(byte: number | undefined): boolean {
  return byte !== undefined && byte >= ZERO && byte <= NINE;
}
