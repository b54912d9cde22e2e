import { isDeepStrictEqual } from "node:util";
import { isUint8Array } from "node:util/types";
import { invalid, messageOf, RingletError } from "../base/errors.js";
import type { Content } from "../model/content.js";
import { takeOptions } from "./options.js";
import { type Schema, SchemaError } from "./schema.js";
import { decodeValue, encodeBytes, encodeText, encodeValue } from "./values.js";

/** Turns values into text or bytes, and back. `JSON`, superjson and devalue fit as they are. */
export interface Codec {
  stringify(value: unknown): string | Uint8Array;
  /** Gets a `Uint8Array` if `stringify` gave one. */
  parse(stored: string | Uint8Array): unknown;
}

/** These belong to one handle on a table. The cluster knows nothing of them, and other clients are not held to them. */
export interface FormatOptions {
  /** Checks each value that is written or read, and gives the table its types. */
  readonly schema?: Schema | undefined;
  /** Stores values that JSON cannot hold. */
  readonly codec?: Codec | undefined;
}

export function formatOf(options: FormatOptions): Format {
  const { schema, codec } = takeOptions(options, ["schema", "codec"]);
  return schema || codec ? new Format(schema, codec) : Format.PLAIN;
}

/** A promise only where a schema is asynchronous. Other calls must stay in the order in which they were made. */
export type Eventually<T> = T | Promise<T>;

export function andThen<T, Result>(value: Eventually<T>, next: (value: T) => Eventually<Result>): Eventually<Result> {
  return value instanceof Promise ? value.then(next) : next(value);
}

export function mapAll<Input, T>(inputs: Iterable<Input>, map: (input: Input) => Eventually<T>): Eventually<T[]> {
  let mustWait = false;
  const results = Array.from(inputs, (input) => {
    const result = map(input);
    if (!(result instanceof Promise)) return result;
    mustWait = true;
    // If a later input throws, nobody waits for this one, and its rejection would end the process.
    result.catch(() => {});
    return result;
  });
  return mustWait ? Promise.all(results) : (results as T[]);
}

/** How one table's values become stored content and back, through its schema and codec if it has them. */
export class Format {
  static readonly PLAIN = new Format(undefined, undefined);
  readonly isPlain: boolean;

  constructor(
    readonly schema: Schema | undefined,
    readonly codec: Codec | undefined,
  ) {
    this.isPlain = !schema && !codec;
  }

  /** `plain` is used where there is no codec. What is stored is the schema's output, with its defaults filled in. */
  encode(value: unknown, plain: (value: unknown) => Content = encodeValue): Eventually<Content> {
    if (!this.schema) return this.stringify(value, plain);
    return andThen(this.validate(value, "The value"), (output) => {
      const content = this.stringify(output, plain);
      // Reads pass through the schema too. One that changes its own output would show a value that nobody wrote.
      return andThen(
        this.validate(this.parse(content, decodeValue), "The value, as it would be read back,"),
        (read) => {
          if (isDeepStrictEqual(read, output) || this.stringify(read, plain).bytes.equals(content.bytes))
            return content;
          throw invalid("The value would be read back as another: the schema must leave its own output unchanged");
        },
      );
    });
  }

  /** `plain` is used where there is no codec. */
  decode(content: Content, plain: (content: Content) => unknown = decodeValue): Eventually<unknown> {
    return this.validate(this.parse(content, plain), "The stored value");
  }

  /** Throws if this content, once stored, could not be read. */
  check(content: Content, subject: string): Eventually<unknown> {
    return this.validate(this.parse(content, decodeValue), subject);
  }

  private validate(value: unknown, subject: string): Eventually<unknown> {
    if (!this.schema) return value;
    return andThen(this.schema["~standard"].validate(value), (verdict) => {
      if (verdict.issues) throw new SchemaError(subject, verdict.issues);
      return verdict.value;
    });
  }

  private stringify(value: unknown, plain: (value: unknown) => Content): Content {
    const { codec } = this;
    if (!codec) return plain(value);
    const stored = byCodec("encode the value", () => codec.stringify(value));
    if (isUint8Array(stored)) return encodeBytes(stored, "binary");
    if (typeof stored === "string") return encodeText(stored);
    throw invalid("The codec's stringify must give a string or a Uint8Array");
  }

  private parse(content: Content, plain: (content: Content) => unknown): unknown {
    const { codec } = this;
    if (!codec) return plain(content);
    const stored = content.kind === "binary" ? new Uint8Array(content.bytes) : content.bytes.toString();
    return byCodec("decode the stored value", () => codec.parse(stored));
  }
}

function byCodec<T>(task: string, run: () => T): T {
  try {
    return run();
  } catch (cause) {
    throw new RingletError("invalid", `The codec could not ${task}: ${messageOf(cause)}`, { cause });
  }
}
