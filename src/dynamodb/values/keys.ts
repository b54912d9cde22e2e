// An item's key attributes and its Ringlet key. Both parts of that are text, whose UTF-8 sorts as DynamoDB sorts values.
import { Binary } from "../../model/binary.js";
import { JsonNumber } from "../../model/decimal.js";
import { type Digits, decimal38, digitsOf, spellingOf } from "../../model/decimal38.js";
import type { Document, Members, Scalar, ScalarType } from "../../model/document.js";
import { scalarSize } from "../../model/document-size.js";
import type { FieldRule } from "../../model/item-rules.js";
import type { Key, KeyParts } from "../../ring/keys.js";
import { shown, validation } from "../errors.js";
import { codeOf, TYPES_BY_CODE } from "./types.js";

export interface KeyAttribute {
  readonly name: string;
  readonly type: "S" | "N" | "B";
}

export interface KeySchema {
  readonly hash: KeyAttribute;
  readonly range?: KeyAttribute | undefined;
}

export const MAX_HASH_BYTES = 2048;
export const MAX_RANGE_BYTES = 1024;

/** Added to a number's power of ten, which then always has three digits. */
const POWER_BIAS = 500;
const NUMBER_SORT_KEY = /^(?:p\d{3}\.\d*|n\d{3}\.\d+~)$/;

/** Of a parameter that has the key's attributes and no others. */
export function keyOf(schema: KeySchema, key: Members): Key {
  const { hash, range } = schema;
  if (key.size === (range ? 2 : 1) && has(key, hash) && (!range || has(key, range))) return keyOfItem(schema, key);
  const wanted = (range ? [hash, range] : [hash]).map(({ name, type }) => `${shown(name)} (${type})`).join(" and ");
  throw validation(`The key does not match the schema, which has exactly ${wanted}`);
}

export function keyOfItem({ hash, range }: KeySchema, item: Members): Key {
  const key = keyText(checkKeyValue(hash, item.get(hash.name), MAX_HASH_BYTES));
  return range ? [key, sortText(checkKeyValue(range, item.get(range.name), MAX_RANGE_BYTES))] : key;
}

export function checkKeyValue({ name, type }: KeyAttribute, value: Document | undefined, maxBytes: number): Scalar {
  let fault: string | undefined;
  if (value === undefined) fault = "is missing";
  else if (codeOf(value) !== type) fault = `must have the type ${type}, not ${codeOf(value)}`;
  else if (typeof value === "string" && !value.isWellFormed()) fault = "has a lone surrogate";
  else if (type !== "N") {
    const size = scalarSize(value as Scalar);
    if (size === 0) fault = "may not be empty";
    else if (size > maxBytes) fault = `has ${size} bytes: the limit is ${maxBytes}`;
  }
  if (fault) throw validation(`The key attribute ${shown(name)} ${fault}`);
  return value as Scalar;
}

/** Those of the schema's attributes that the item has. */
export function keyAttributes({ hash, range }: KeySchema, item: Members): Members {
  const names = range ? [hash.name, range.name] : [hash.name];
  return new Map(names.filter((name) => item.has(name)).map((name) => [name, item.get(name) as Document]));
}

/** The inverse of `keyOf`. Text that `keyOf` never gives, which Ringlet's own interface can store, is left a string. */
export function attributesAt({ hash, range }: KeySchema, { key, sort }: KeyParts): Members {
  const attributes = new Map([[hash.name, scalarIn(hash, key, key)]]);
  return range ? attributes.set(range.name, scalarIn(range, String(sort), numberIn(String(sort)))) : attributes;
}

export function fieldRulesOf({ hash, range }: KeySchema): FieldRule[] {
  const ruleOf = ({ name, type }: KeyAttribute, maxBytes: number): FieldRule => {
    return { name, type: TYPES_BY_CODE.get(type) as ScalarType, maxBytes };
  };
  return range ? [ruleOf(hash, MAX_HASH_BYTES), ruleOf(range, MAX_RANGE_BYTES)] : [ruleOf(hash, MAX_HASH_BYTES)];
}

/** Hex, unlike base64, keeps the order of bytes, and their prefixes. */
export function keyText(value: Scalar): string {
  if (value instanceof Binary) return value.bytes.toString("hex");
  return value instanceof JsonNumber ? spellingOf(value) : (value as string);
}

/** 42 is `p501.42`. A negative number has each digit taken from 9, and ends high, so that -1.5 is below -1. */
export function sortText(value: Scalar): string {
  if (!(value instanceof JsonNumber)) return keyText(value);
  const { isNegative, digits, power } = digitsOf(value.text) as Digits;
  const magnitude = digits === "" ? "000." : `${power + POWER_BIAS}.${digits}`;
  return isNegative ? `n${inverted(magnitude)}~` : `p${magnitude}`;
}

function numberIn(sort: string): string {
  if (!NUMBER_SORT_KEY.test(sort)) return "";
  const [power, digits] = (sort[0] === "n" ? inverted(sort.slice(1, -1)) : sort.slice(1)).split(".");
  return `${sort[0] === "n" ? "-" : ""}0.${digits}e${Number(power) - POWER_BIAS + 1}`;
}

function scalarIn({ type }: KeyAttribute, text: string, numberText: string): Scalar {
  if (type === "B" && text.length % 2 === 0 && /^[\da-f]*$/.test(text)) return Binary.of(Buffer.from(text, "hex"));
  const number = type === "N" ? decimal38(numberText) : undefined;
  return number instanceof JsonNumber ? number : text;
}

function inverted(text: string): string {
  return text.replace(/\d/g, (digit) => String(9 - Number(digit)));
}

function has(key: Members, { name, type }: KeyAttribute): boolean {
  const value = key.get(name);
  return value !== undefined && codeOf(value) === type;
}
