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

export const compare = (a, b) => (typeof a === "number" ? a - b : Buffer.compare(Buffer.from(a), Buffer.from(b)));
export const byKeyAndSort = (a, b) => compare(a.key, b.key) || compare(a.sort ?? 0, b.sort ?? 0);

export function randomValue(dice: Dice) {
  const one = (type) => dice.pick(dice.chance(0.1) ? ODD : TERMS[type]);
  const field = (type) => (dice.chance(0.25) ? [one(type), one(type), one(type)] : one(type));
  const maker = () => ({ name: field("string") });
  if (dice.chance(0.05)) return dice.pick(["red", 900, { other: 1 }]);
  return { colour: field("string"), price: field("number"), maker: dice.chance(0.2) ? [maker(), maker()] : maker() };
}

export function randomBounds(dice: Dice, pool) {
  const bounds = { reverse: dice.chance(0.5) };
  for (const name of ["from", "to"]) if (dice.chance(0.35)) bounds[name] = dice.pick(pool);
  if (typeof pool[0] === "string" && dice.chance(0.25)) bounds.prefix = dice.pick(pool);
  return bounds;
}

export function randomCondition(dice: Dice, field: string, isHashed: boolean) {
  const term = () => dice.pick(TERMS[FIELDS[field]]);
  if (isHashed || dice.chance(0.4)) return dice.chance(0.1) ? [term(), term()] : term();
  return Object.fromEntries([0, 1].map(() => [dice.pick(["gt", "gte", "lt", "lte"]), term()]).slice(dice.whole(0, 1)));
}

export function isWithin(subject, { from, to, prefix }) {
  if (prefix !== undefined && !subject.startsWith(prefix)) return false;
  return (from === undefined || compare(subject, from) >= 0) && (to === undefined || compare(subject, to) < 0);
}

const HOLDS = { gt: (n) => n > 0, gte: (n) => n >= 0, lt: (n) => n < 0, lte: (n) => n <= 0 };

export function matches(value, where) {
  return Object.entries(where).every(([field, wanted]) => {
    const found = field === "maker.name" ? [value.maker].flat().flatMap((maker) => maker?.name) : [value[field]].flat();
    const elements = found.filter((element) => typeof element === FIELDS[field] && element !== "\ud800");
    if (typeof wanted !== "object" || Array.isArray(wanted)) return [wanted].flat().every((x) => elements.includes(x));
    return elements.some((x) => Object.entries(wanted).every(([bound, term]) => HOLDS[bound](compare(x, term))));
  });
}
