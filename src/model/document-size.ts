// A document's size by DynamoDB's arithmetic, which does not depend on how the document is stored.
import { Binary } from "./binary.js";
import { JsonNumber } from "./decimal.js";
import { digitsOf } from "./decimal38.js";
import { type Document, isList, isMembers, type Members, type Scalar, ScalarSet } from "./document.js";

const CONTAINER_BYTES = 3;
/** Most numbers are like this, and have nothing but significant digits. */
const WHOLE = /^[1-9](?:\d*[1-9])?$/;

export interface Measure {
  readonly size: number;
  /** The steps in its longest path. */
  readonly depth: number;
}

/**
 * Stops once the size is past `limit`. An update can put one large value in hundreds of places, and a walk through all
 * of them would hold the thread.
 */
export function measure(item: Members, limit = Number.POSITIVE_INFINITY): Measure {
  // The item itself costs nothing, and its members lack the byte that nested ones have.
  let size = -CONTAINER_BYTES - item.size;
  let depth = 0;
  let next: Document[] = [];
  const add = (value: Document): void => {
    if (typeof value === "string") size += Buffer.byteLength(value);
    else if (isList(value) || isMembers(value)) next.push(value);
    else if (value instanceof ScalarSet) for (const element of value.elements) size += scalarSize(element);
    else size += scalarSize(value);
  };
  for (let level: Document[] = [item]; level.length > 0; level = next) {
    next = [];
    let children = 0;
    for (const container of level as (Members | Document[])[]) {
      const count = isMembers(container) ? container.size : container.length;
      children += count;
      size += CONTAINER_BYTES + count;
      if (isMembers(container)) for (const name of container.keys()) size += Buffer.byteLength(name);
      for (const value of container.values()) {
        add(value);
        if (size > limit) return { size, depth };
      }
    }
    if (children > 0) depth++;
  }
  return { size, depth };
}

export function scalarSize(scalar: Scalar): number {
  if (typeof scalar === "string") return Buffer.byteLength(scalar);
  if (scalar instanceof JsonNumber) return numberSize(scalar.text);
  return scalar instanceof Binary ? scalar.length : 1;
}

/** A byte for each pair of digits, paired off from the point, one for the exponent, and one for a minus. */
export function numberSize(text: string): number {
  if (WHOLE.test(text)) return 1 + Math.ceil(text.length / 2);
  if (text === "0") return 1;
  const parts = digitsOf(text);
  if (!parts?.digits) return 1;
  const isAligned = parts.power % 2 !== 0;
  return 1 + Math.ceil((parts.digits.length + (isAligned ? 0 : 1)) / 2) + Number(parts.isNegative);
}
