// Text and numbers as byte strings, one byte to a character, that compare as the values do.
import { invalid } from "../base/errors.js";

/** No UTF-8 has this byte, shifted or not, so a prefix followed by it is above all that begins with the prefix. */
export const ABOVE_TEXT = "\xff";

const NOT_ASCII = /[\x80-\uffff]/;
const scratch = Buffer.alloc(8);

export function textBytes(text: string, what: string): string {
  checkText(text, what);
  return utf8Of(text);
}

export function checkText(text: string, what: string): void {
  if (typeof text !== "string") throw invalid(`The ${what} must be a string, not ${typeof text}`);
  if (!text.isWellFormed()) {
    throw invalid(`The ${what} is not well-formed Unicode: it has a lone surrogate`);
  }
}

export function utf8Of(text: string): string {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

export function textOf(bytes: string): string {
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;
}

/** Text that more bytes may follow. Each byte goes up by one, which frees 0 to end it and keeps the order. */
export function endedText(bytes: string): string {
  return `${shifted(bytes)}\0`;
}

export function shifted(bytes: string): string {
  return addToEach(bytes, 1);
}

export function unshifted(bytes: string): string {
  return addToEach(bytes, -1);
}

/** IEEE 754 with the sign bit flipped, or every bit for a negative number. -0 is 0. */
export function numberBytes(value: number): string {
  scratch.writeDoubleBE(value === 0 ? 0 : value);
  flip(value < 0);
  return scratch.toString("latin1");
}

export function numberAt(bytes: string, at: number): number {
  for (let i = 0; i < 8; i++) scratch[i] = bytes.charCodeAt(at + i);
  flip(bytes.charCodeAt(at) < 0x80);
  return scratch.readDoubleBE();
}

function flip(isNegative: boolean): void {
  if (isNegative) for (let i = 0; i < 8; i++) scratch[i] = ~(scratch[i] as number);
  else scratch[0] = (scratch[0] as number) ^ 0x80;
}

function addToEach(bytes: string, step: number): string {
  const codes = new Array<number>(bytes.length);
  for (let i = 0; i < codes.length; i++) codes[i] = bytes.charCodeAt(i) + step;
  return String.fromCharCode(...codes);
}
