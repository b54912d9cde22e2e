import type { JsonNumber } from "./decimal.js";
import type { Document } from "./document.js";
import type { Fault } from "./formula.js";
import type { Path } from "./path.js";

/** A change to one place in a document. */
export type Edit = { readonly path: Path } & (
  | { readonly kind: "set"; readonly value: Document }
  | { readonly kind: "add"; readonly value: JsonNumber }
  | { readonly kind: "append"; readonly value: readonly Document[] }
  | { readonly kind: "remove" }
);

/** The edit or action at this index cannot be applied. */
export class Misfit {
  constructor(
    readonly outcome: "bad-path" | Fault["outcome"],
    readonly edit: number,
  ) {}
}
