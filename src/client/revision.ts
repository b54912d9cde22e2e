import type { Content } from "../model/content.js";
import type { ItemTarget } from "./calls.js";
import { Spellings } from "./json/numbers.js";
import { hasOwnSpelling } from "./json/parse.js";
import { aboutKey } from "./keys.js";
import { decodeValue, encodeJson, encodeValue } from "./values.js";

/** An item's values on their way through an update, which must change nothing that the caller did not. */
export class Revision<V> {
  readonly values: V[] = [];
  private readonly spellings: Spellings | undefined;

  private constructor(
    private readonly target: Pick<ItemTarget, "key" | "format">,
    private readonly contents: readonly Content[],
  ) {
    const needsSpellings = contents.some(({ kind, bytes }) => kind === "json" && hasOwnSpelling(bytes.toString()));
    this.spellings = needsSpellings ? new Spellings() : undefined;
  }

  static async of<V>(target: Pick<ItemTarget, "key" | "format">, contents: readonly Content[]): Promise<Revision<V>> {
    const revision = new Revision<V>(target, contents);
    const plain = (content: Content): unknown => decodeValue(content, revision.spellings);
    for (const content of contents) revision.values.push((await target.format.decode(content, plain)) as V);
    return revision;
  }

  /** The content to store, and the value that a read of it gives, which a schema may have added to. */
  async encode(value: V): Promise<{ content: Content; value: V }> {
    const { key, format } = this.target;
    const wasJsonString = this.contents[0]?.kind === "json" && typeof this.values[0] === "string";
    const plain = (output: unknown): Content =>
      typeof output === "string" && wasJsonString ? encodeJson(output) : encodeValue(output, this.spellings);
    try {
      const content = await format.encode(value, plain);
      return { content, value: format.schema ? ((await format.decode(content)) as V) : value };
    } catch (error) {
      throw aboutKey(key, error);
    }
  }
}
