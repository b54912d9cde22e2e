import type { Content } from "../model/content.js";
import type { Key } from "../ring/keys.js";
import { Spellings } from "./json/numbers.js";
import { hasOwnSpelling } from "./json/parse.js";
import { aboutKey } from "./keys.js";
import { decodeValue, encodeJson, encodeValue } from "./values.js";

/** An item's values on their way through an update, which must change nothing that the caller did not. */
export class Revision<V> {
  readonly values: V[];
  private readonly spellings: Spellings | undefined;
  private readonly wasJsonString: boolean;

  constructor(
    private readonly key: Key,
    contents: readonly Content[],
  ) {
    const needsSpellings = contents.some(({ kind, bytes }) => kind === "json" && hasOwnSpelling(bytes.toString()));
    this.spellings = needsSpellings ? new Spellings() : undefined;
    this.values = contents.map((content) => decodeValue(content, this.spellings) as V);
    this.wasJsonString = contents[0]?.kind === "json" && typeof this.values[0] === "string";
  }

  encode(value: V): Content {
    try {
      return typeof value === "string" && this.wasJsonString ? encodeJson(value) : encodeValue(value, this.spellings);
    } catch (error) {
      throw aboutKey(this.key, error);
    }
  }
}
