// Stored JSON straight to attribute values, with no document in between: most reads pass whole items on unexamined.
// It knows only what `printDocument` commonly writes, and leaves all else to `itemIn` and `printItem`.
import { NO_BYTES } from "../../base/bytes.js";
import { numberSize } from "../../model/document-size.js";
import { MAX_PATH_STEPS } from "../../model/path.js";

export interface Transcoded {
  /** As `printItem` gives it. */
  readonly json: string;
  /** As `itemSize` gives it. */
  readonly size: number;
}

/** Past this, Node's own code for long strings beats a loop over bytes. */
const MAX_BYTES = 4096;
/** A run takes no more items once it is this long. */
const RUN_BYTES = 32 * 1024;
/** The most that anything grows is from `1,` to `{"N":"1"},`. */
const output = Buffer.allocUnsafe(RUN_BYTES + 8 * MAX_BYTES);
const PLAIN_NUMBER = /^(?:0|-?[1-9]\d{0,37}|-?(?:0|[1-9]\d{0,37})\.\d{0,37}[1-9])$/;
const [QUOTE, DOLLAR, COMMA, NINE, COLON, BACKSLASH] = [0x22, 0x24, 0x2c, 0x39, 0x3a, 0x5c];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [0x5b, 0x5d, 0x7b, 0x7d];
const SHORT_ESCAPES = Buffer.from('"\\bfnrt');
const WORDS = [
  ["true", '{"BOOL":true}'],
  ["false", '{"BOOL":false}'],
  ["null", '{"NULL":true}'],
] as const;

/** Nothing for an item that is long, malformed, or has a set, bytes, a `\u` escape, or an unusual number. */
export function transcode(bytes: Buffer): Transcoded | undefined {
  const pass = new Pass();
  return pass.item(bytes, 0) ? { json: output.toString("utf8", 0, pass.length), size: pass.size } : undefined;
}

/**
 * As many items as `transcode` takes in a row, with commas between them, and with their size below `room`. `bytesAt` gives
 * nothing past the last, and each item begins at `start` in its bytes. One string for all costs far less than one for each.
 */
export function transcodeRun(
  bytesAt: (at: number) => Buffer | undefined,
  start: number,
  room: number,
): (Transcoded & { readonly count: number }) | undefined {
  const pass = new Pass();
  let [count, size, length] = [0, 0, 0];
  for (let bytes = bytesAt(0); bytes && length < RUN_BYTES; bytes = bytesAt(++count)) {
    if (!pass.item(bytes, start) || pass.size >= room) break;
    size = pass.size;
    length = pass.length;
    output[pass.length++] = COMMA;
  }
  return count === 0 ? undefined : { json: output.toString("utf8", 0, length), size, count };
}

/** Each method copies one part, and gives `false` if it cannot. */
class Pass {
  private at = 0;
  length = 0;
  size = 0;

  private input: Buffer = NO_BYTES;

  item(bytes: Buffer, start: number): boolean {
    if (bytes.length - start > MAX_BYTES || bytes[start] !== OPEN_MAP) return false;
    this.input = bytes;
    this.at = start;
    return this.container(0) && this.at === bytes.length;
  }

  private container(depth: number): boolean {
    const isMap = this.take(OPEN_MAP);
    if (!isMap) this.take(OPEN_LIST);
    const close = isMap ? CLOSE_MAP : CLOSE_LIST;
    if (depth > 0) this.size += 3;
    if (this.take(close)) return true;
    if (depth >= MAX_PATH_STEPS || (isMap && this.input[this.at + 1] === DOLLAR)) return false;
    do {
      if (depth > 0) this.size++;
      if ((isMap && !(this.string() && this.take(COLON))) || !this.value(depth + 1)) return false;
    } while (this.take(COMMA));
    return this.take(close);
  }

  private value(depth: number): boolean {
    const { input, at } = this;
    const first = input[at] ?? 0;
    if (first === QUOTE) return this.add('{"S":') && this.string() && this.add("}");
    if (first === OPEN_MAP || first === OPEN_LIST) {
      return this.add(first === OPEN_MAP ? '{"M":' : '{"L":') && this.container(depth) && this.add("}");
    }
    let text = "";
    for (let byte = first; byte > COMMA && byte !== CLOSE_LIST && byte !== CLOSE_MAP; byte = input[++this.at] ?? 0) {
      text += String.fromCharCode(byte);
    }
    if (first <= NINE) {
      this.size += numberSize(text);
      return PLAIN_NUMBER.test(text) && this.add('{"N":"') && this.add(text) && this.add('"}');
    }
    this.size++;
    const word = WORDS.find(([own]) => own === text);
    return word !== undefined && this.add(word[1]);
  }

  private string(): boolean {
    if (!this.take(QUOTE)) return false;
    const { input } = this;
    let { at, length, size } = this;
    for (let byte = input[at] ?? 0; byte !== QUOTE; byte = input[++at] ?? 0) {
      if (byte < 0x20) return false;
      output[length++] = byte;
      size++;
      if (byte !== BACKSLASH) continue;
      const escaped = input[++at] ?? 0;
      if (!SHORT_ESCAPES.includes(escaped)) return false;
      output[length++] = escaped;
    }
    this.at = at;
    this.length = length;
    this.size = size;
    return this.take(QUOTE);
  }

  private take(byte: number): boolean {
    if (this.input[this.at] !== byte) return false;
    this.at++;
    output[this.length++] = byte;
    return true;
  }

  private add(text: string): true {
    for (let at = 0; at < text.length; at++) output[this.length++] = text.charCodeAt(at);
    return true;
  }
}
