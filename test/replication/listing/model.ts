// The naive twin of listings: a list of items, filtered and sorted. It shares no code with what it checks.
import type { Dice } from "../../sim/dice.js";

const LONG = "x".repeat(127);
export const KEYS = [
  ...["a", "a\0", "a\0\0", "a\0b", "a\x01", "ab", "b", "\0", "é", "\uffff", "😀", "😀a", "\u{10ffff}"],
  ...["k".repeat(2047), "k".repeat(2048), "\u{10ffff}".repeat(512), "\0".repeat(2048)],
];
export const SORTS = {
  string: ["", "\0", "\0\0", "a", "a\0", "ab", "b", "\uffff", "😀", "s".repeat(1024), "\u{10ffff}".repeat(256)],
  number: [
    -Number.MAX_VALUE,
    -256,
    -1.5,
    -Number.MIN_VALUE,
    0,
    Number.MIN_VALUE,
    1,
    2,
    255,
    256,
    1e21,
    Number.MAX_VALUE,
  ],
};
/** Around the length at which an index cuts a term, once in the middle of a character. */
const TERMS = {
  string: ["", "\0", "red", "red\0", "reds", "\ufffd", "😀", LONG, `${LONG}a`, `${LONG}ab`, `${LONG}ac`, `${LONG}é`],
  number: [-1e15, -2.5, 0, 5e-324, 1, 2, 899.99, 900, 1e15],
};
const ODD = [null, true, {}, [], "\ud800", 7, "7", [["red"]]];
export const FIELDS = { colour: "string", price: "number", "maker.name": "string" };
/** Compound indexes are on these. The long ones are around the length at which such an index cuts a part. */
const LONGER = "y".repeat(254);
export const MIXED = {
  status: [null, false, true, 0, "", "open", "paid", `${LONGER}ab`, `${LONGER}ac`],
  rank: [null, true, -1e200, -10, -1.5, -1, 0, 1e-200, 0.5, 2, 10, 1e200, "", "a", "a\0", "é", "\uffff", "😀"].concat(
    ["", "a", "a\0", "ab", "az", "b", "é", "a".repeat(9000), `${"a".repeat(9000)}b`].map((end) => LONGER + end),
  ),
  rush: [true, false],
};
export const COMPOUND = { byStatus: ["status", "rank"], byRank: ["rank", "rush"], byRush: ["rush", "status", "rank"] };

export const compare = (a, b) => (typeof a === "number" ? a - b : Buffer.compare(Buffer.from(a), Buffer.from(b)));
export const byKeyAndSort = (a, b) => compare(a.key, b.key) || compare(a.sort ?? 0, b.sort ?? 0);

export function randomValue(dice: Dice) {
  const one = (type) => dice.pick(dice.chance(0.1) ? ODD : TERMS[type]);
  const field = (type) => (dice.chance(0.25) ? [one(type), one(type), one(type)] : one(type));
  const maker = () => ({ name: field("string") });
  if (dice.chance(0.05)) return dice.pick(["red", 900, { other: 1 }]);
  const value = {
    colour: field("string"),
    price: field("number"),
    maker: dice.chance(0.2) ? [maker(), maker()] : maker(),
  };
  for (const [name, pool] of Object.entries(MIXED)) {
    if (dice.chance(0.9)) value[name] = dice.chance(0.15) ? dice.pick([dice.some(pool, 3), [], {}]) : dice.pick(pool);
  }
  return value;
}

export function randomBounds(dice: Dice, pool) {
  const bounds = { reverse: dice.chance(0.5) };
  for (const name of ["from", "to"]) if (dice.chance(0.35)) bounds[name] = dice.pick(pool);
  if (typeof pool[0] === "string" && dice.chance(0.25)) bounds.prefix = dice.pick(pool);
  return bounds;
}

/** One that an index can walk: `fixes` keeps to those that fix the field to a few values. */
export function randomCondition(dice: Dice, field: string, fixes: boolean) {
  const pool = MIXED[field] ?? TERMS[FIELDS[field]];
  const term = () => dice.pick(pool);
  if (dice.chance(0.3)) return { in: [term(), term(), term(), term()] };
  const type = typeof term();
  const ordered = pool.filter((other) => typeof other === type).sort(rank);
  if (fixes || dice.chance(0.25) || !["string", "number"].includes(type)) {
    return dice.chance(0.1) ? [term(), term()] : term();
  }
  if (type === "string" && dice.chance(0.25)) return { prefix: dice.pick(ordered) };
  const [low, high] = [dice.pick(ordered), dice.pick(ordered)].sort(rank);
  const bounds = [
    [dice.pick(["gt", "gte"]), low],
    [dice.pick(["lt", "lte"]), high],
  ];
  return Object.fromEntries(low !== high && dice.chance(0.5) ? bounds : [dice.pick(bounds)]);
}

export function randomFilter(dice: Dice, field: string) {
  return dice.pick([
    { ne: dice.pick(MIXED[field]) },
    { exists: dice.chance(0.8) },
    randomCondition(dice, field, false),
  ]);
}

export function isWithin(subject, { from, to, prefix }) {
  if (prefix !== undefined && !subject.startsWith(prefix)) return false;
  return (from === undefined || compare(subject, from) >= 0) && (to === undefined || compare(subject, to) < 0);
}

const HOLDS = { gt: (n) => n > 0, gte: (n) => n >= 0, lt: (n) => n < 0, lte: (n) => n <= 0 };

const TYPES = ["undefined", "null", "boolean", "number", "string", "object"];
const typeOf = (value) => (value === null ? "null" : typeof value);

/** The order of a compound index: a missing field is lowest, and objects are highest. */
export function rank(a, b) {
  if (typeOf(a) !== typeOf(b)) return TYPES.indexOf(typeOf(a)) - TYPES.indexOf(typeOf(b));
  return typeof a === "string" ? compare(a, b) : typeOf(a) === "object" || a === b ? 0 : a - b;
}

function elementsOf(value, field) {
  const found = field === "maker.name" ? [value.maker].flat().flatMap((maker) => maker?.name) : [value[field]].flat();
  return found.filter((element) => element !== undefined);
}

function passes(x, wanted) {
  if (wanted === null || typeof wanted !== "object") return x === wanted;
  if (Array.isArray(wanted) || wanted.in) return (wanted.in ?? wanted).includes(x);
  if ("prefix" in wanted) return typeof x === "string" && x.startsWith(wanted.prefix);
  if ("ne" in wanted || "exists" in wanted) return true;
  // A lone surrogate sorts where its code point would lie.
  const own = x === "\ud800" ? "\u{10000}" : x;
  return Object.entries(wanted).every(([bound, term]) => typeof x === typeof term && HOLDS[bound](compare(own, term)));
}

/** `walked` is the field of a typed index that narrowed the search. It cannot hold a lone surrogate. */
export function matches(value, where, walked) {
  return Object.entries(where).every(([field, wanted]) => {
    const elements = elementsOf(value, field).filter((element) => field !== walked || element !== "\ud800");
    if (Array.isArray(wanted)) return wanted.every((x) => elements.includes(x));
    if (wanted?.exists !== undefined) return (value[field] !== undefined) === wanted.exists;
    if (wanted?.ne !== undefined) return !elements.includes(wanted.ne);
    return elements.some((x) => passes(x, wanted));
  });
}

/** The element by which an item stands in a listing that is ordered by this field. */
export function orderKey(value, where, field, reverse) {
  const isHeld = (x) => !FIELDS[field] || (typeof x === FIELDS[field] && x !== "\ud800");
  const elements = elementsOf(value, field).filter((x) => isHeld(x) && (!(field in where) || passes(x, where[field])));
  if (elements.length === 0) return FIELDS[field] || value[field] === undefined ? undefined : {};
  return elements.sort(rank).at(reverse ? -1 : 0);
}
