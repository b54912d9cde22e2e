import type { Key } from "../../ring/keys.js";

export type ToKey = (key: string, sort?: string) => Key;

/** How a cell holds a delimiter or a line break: in quotes, not at all, or as an escape such as `\t`. */
export type Quoting = "csv" | "none" | "backslash";

export interface CsvOptions {
  /** "key", or else "id", unless given. */
  readonly key?: string | undefined;
  readonly sort?: string | undefined;
  readonly isSortNumber?: boolean;
  readonly numbers: readonly string[];
  readonly keepCase?: boolean | undefined;
  /** Unless given, the file must leave no doubt about it. */
  readonly quoting?: Quoting | undefined;
  /** The cell that stands for no value, such as `NA`. */
  readonly null?: string | undefined;
  readonly decimal?: "point" | "comma" | undefined;
  /** A name for a first column that the header leaves without one. */
  readonly rowNames?: string | undefined;
}

/** What an import changed, left out or had to choose: a sentence for the first case of each kind. */
export type Notes = Map<string, string>;

export function noteOnce(notes: Notes, kind: string, line: number, sentence: string): void {
  if (!notes.has(kind)) notes.set(kind, `Line ${line}: ${sentence}`);
}
