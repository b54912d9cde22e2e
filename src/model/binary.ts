/** The last character before padding must have its spare bits clear, so that equal bytes have equal text. */
const CANONICAL_BASE64 = /^[A-Za-z0-9+/]*(?:[AQgw]==|[AEIMQUYcgkosw048]=)?$/;

/** Bytes inside a document. They are stored and sent as base64, so they are decoded only if something looks at them. */
export class Binary {
  private decoded: Buffer | undefined = undefined;

  private constructor(readonly base64: string) {}

  static of(bytes: Buffer): Binary {
    return new Binary(bytes.toString("base64"));
  }

  /** Nothing, unless the text is just what `of` would write. */
  static parse(base64: string): Binary | undefined {
    return base64.length % 4 === 0 && CANONICAL_BASE64.test(base64) ? new Binary(base64) : undefined;
  }

  get length(): number {
    return Buffer.byteLength(this.base64, "base64");
  }

  get bytes(): Buffer {
    this.decoded ??= Buffer.from(this.base64, "base64");
    return this.decoded;
  }
}
