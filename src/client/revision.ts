import type { Content } from "../model/content.js";
import type { ItemTarget } from "./calls.js";
import { andThen, type Eventually, mapAll } from "./format.js";
import { Spellings } from "./json/numbers.js";
import { hasOwnSpelling } from "./json/parse.js";
import { forKey } from "./keys.js";
import { decodeValue, encodeJson, encodeValue } from "./values.js";

/** An item's values on their way through an update, which must change nothing that the caller did not. */
export class Revision<V> {
  values: V[] = [];
  private readonly spellings: Spellings | undefined;

  private constructor(
    private readonly target: Pick<ItemTarget, "key" | "format">,
    private readonly contents: readonly Content[],
  ) {
    const needsSpellings = contents.some(({ kind, bytes }) => kind === "json" && hasOwnSpelling(bytes.toString()));
    this.spellings = needsSpellings ? new Spellings() : undefined;
  }

  static of<V>(target: Pick<ItemTarget, "key" | "format">, contents: readonly Content[]): Eventually<Revision<V>> {
    const revision = new Revision<V>(target, contents);
    const plain = (content: Content): unknown => decodeValue(content, revision.spellings);
    const decode = (content: Content): Eventually<V> => target.format.decode(content, plain) as Eventually<V>;
    const values = target.format.isPlain ? (contents.map(plain) as V[]) : mapAll(contents, decode);
    return andThen(values, (decoded) => {
      revision.values = decoded;
      return revision;
    });
  }

  /** The content to store, and the value that a read of it gives, which a schema may have added to. */
  encode(value: V): Eventually<{ content: Content; value: V }> {
    const { key, format } = this.target;
    const wasJsonString = this.contents[0]?.kind === "json" && typeof this.values[0] === "string";
    const plain = (output: unknown): Content =>
      typeof output === "string" && wasJsonString ? encodeJson(output) : encodeValue(output, this.spellings);
    return forKey(key, () =>
      andThen(format.encode(value, plain), (content) =>
        format.schema ? andThen(format.decode(content), (read) => ({ content, value: read as V })) : { content, value },
      ),
    );
  }
}
