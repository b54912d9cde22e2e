// LISTING_SEEDS=7 runs longer seeds, one for each layout, or more. And LISTING_FIRST_SEED says where they begin.
import { expect, test } from "vitest";
import { isTransient } from "../../../src/base/errors.js";
import { seededRandom } from "../../../src/base/random.js";
import { tableNamed } from "../../../src/ring/cluster-map.js";
import { startOfKey } from "../../../src/ring/keys.js";
import { successor, tableSpan } from "../../../src/ring/position.js";
import { beginMoves, mergeRanges, splitRanges } from "../../ring/single-edits.js";
import { Dice } from "../../sim/dice.js";
import {
  byKeyAndSort,
  COMPOUND,
  FIELDS,
  isWithin,
  KEYS,
  MIXED,
  matches,
  orderKey,
  randomBounds,
  randomCondition,
  randomFilter,
  randomValue,
  rank,
  SORTS,
} from "./model.js";
import { delivered, editMap, PATIENT, serving, shopOn } from "./stories.js";

const FIRST_SEED = Number(process.env.LISTING_FIRST_SEED ?? 0);
const LAYOUTS = [
  { sort: "string" },
  { sort: "number", ordered: true },
  { sort: "number", spread: 3 },
  { ordered: true },
  { sort: "string", ordered: true },
  { sort: "string", spread: 2 },
  {},
];
const SEEDS = Array.from({ length: Number(process.env.LISTING_SEEDS ?? 3) }, (_, at) => FIRST_SEED + at);
const PEERS = ["a", "b", "c", "d"];
const STEPS = process.env.LISTING_SEEDS ? 35 : 20;
const INDEXES = [...Object.keys(FIELDS), ...Object.keys(COMPOUND)];

async function stageFor(seed: number) {
  const dice = new Dice(seededRandom(seed));
  const layout = { ...LAYOUTS[seed % LAYOUTS.length], strong: seed % 2 === 1 };
  const storeLimits = { leafItems: 8, flushBytes: 64 * 1024 };
  const { sim, shop } = await shopOn({ seed, peers: PEERS, haste: 20, storeLimits }, layout, PATIENT);
  const other = await sim.run(sim.connect("other", PEERS, { ...PATIENT, direct: false }));
  const tenants = layout.sort ? dice.some(KEYS, 5).concat("a") : KEYS;
  return { dice, layout, sim, tenants, tables: [shop, other.table("shop")], items: new Map(), indexes: new Map() };
}

async function write({ dice, layout, sim, tenants, tables, items }) {
  const chosen = new Map();
  for (let count = dice.whole(1, 25); count > 0; count--) {
    const name = { key: dice.pick(tenants), ...(layout.sort && { sort: dice.pick(SORTS[layout.sort]) }) };
    chosen.set(JSON.stringify(name), name);
  }
  const fates = [...chosen].map(async ([id, name]) => {
    const [table, key] = [dice.pick(tables), layout.sort ? [name.key, name.sort] : name.key];
    const [fate, value] = [dice.pick(["put", "put", "put", "put", "1h", "100ms", "delete"]), randomValue(dice)];
    items.delete(id);
    if (fate === "delete") return void (await table.delete(key));
    const { version } = await table.put(key, value, fate === "put" ? {} : { ttl: fate });
    if (fate !== "100ms") items.set(id, { ...name, value, ...(layout.strong && { version }) });
    return fate;
  });
  if ((await sim.run(Promise.all(fates))).includes("100ms")) await sim.advance(101);
}

/** Changes no item. It returns while moves, and a peer's return, are still under way. */
async function disturb({ dice, sim, tenants }) {
  const by = dice.pick(serving(sim));
  const shop = tableNamed(sim.map(), "shop");
  const table = dice.pick([shop, ...sim.map().tables.filter(({ id }) => id > 1)]);
  const edit = (change) => editMap(sim, change, by).catch((error) => expect(isTransient(error)).toBe(true));
  const stored = () => sim.parts(by).store.scan(tableSpan(table.id), { limit: 200 });
  const disturbances = {
    split() {
      const edges = stored().flatMap(({ position }) => [position, successor(position)]);
      return edit((map) => splitRanges(map, dice.some([...edges, startOfKey(shop, dice.pick(tenants))], 4)));
    },
    merge: () => edit((map) => mergeRanges(map, [dice.pick(table.ring).start, dice.pick(table.ring).start])),
    move() {
      const { start, end, replicas: from } = dice.pick(table.ring);
      const stranger = PEERS.map((name) => sim.id(name)).find((id) => id && !from.includes(id));
      return edit((map) => beginMoves(map, [{ start, end, from, to: [stranger ?? from[0], ...from.slice(1)] }]));
    },
    crash() {
      const down = PEERS.find((name) => !sim.running().includes(name));
      return down ? sim.run(sim.restart(down).started) : sim.crash(by);
    },
    rest: () => sim.advance(dice.pick([5, 200, 2000])),
  };
  await dice.pick(Object.values(disturbances))();
}

async function changeIndex({ dice, sim, tables, indexes }, field = dice.pick(INDEXES)) {
  if (indexes.has(field)) await sim.run(dice.pick(tables).dropIndex(field));
  const options = {
    type: FIELDS[field],
    fields: COMPOUND[field],
    global: dice.pick([undefined, undefined, "hashed", "ordered"]),
  };
  await sim.run(dice.pick(tables).createIndex(field, options));
  indexes.set(field, options.global);
}

/** Takes a listing in pieces of any size, by any peer, while the ring changes between them. */
async function listAll(stage, open) {
  const { dice, sim, tables, layout } = stage;
  const most = dice.pick([1, 3, 10, 1000]);
  const listed = [];
  let cursor: string | undefined;
  do {
    const limit = dice.whole(1, most);
    const isPage = dice.chance(0.5);
    const listing = open(dice.pick(tables), { cursor, ...(isPage && { limit }) });
    const breakOff = async () => {
      const items = [];
      for await (const item of listing) if (items.push(item) === limit) break;
      return { items, cursor: listing.cursor };
    };
    const piece = await sim.run(isPage ? listing.page() : breakOff());
    expect(piece.items.length).toBeLessThanOrEqual(limit);
    listed.push(...piece.items.map(({ expiresAt, version, ...item }) => (layout.strong ? { ...item, version } : item)));
    expect(listed.length).toBeLessThanOrEqual(stage.items.size);
    ({ cursor } = piece);
    if (dice.chance(0.05)) await disturb(stage);
  } while (cursor);
  return listed;
}

async function checkCount({ dice, sim, tables }, open, total) {
  expect(await sim.run(open(dice.pick(tables), {}).count())).toBe(total);
  const { items, cursor } = await sim.run(open(dice.pick(tables), { limit: 2 }).page());
  const limit = dice.pick([undefined, 3]);
  const rest = cursor ? await sim.run(open(dice.pick(tables), { cursor, limit }).count()) : 0;
  expect(rest).toBe(Math.min(total - items.length, limit ?? total));
}

async function checkRange(stage) {
  const { dice, layout, tenants, items } = stage;
  const key = layout.sort && dice.chance(0.6) ? dice.pick(tenants) : undefined;
  const bounds = randomBounds(dice, key ? SORTS[layout.sort] : [...tenants, ""]);
  const open = (table, options) =>
    key ? table.query(key, { ...bounds, ...options }) : table.scan({ ...bounds, ...options });
  const isWanted = (item) => (key ? item.key === key && isWithin(item.sort, bounds) : isWithin(item.key, bounds));
  const expected = [...items.values()].filter(isWanted).sort(byKeyAndSort);
  const listed = await listAll(stage, open);
  if (!key && !layout.ordered) listed.sort(byKeyAndSort);
  else if (bounds.reverse) expected.reverse();
  expect(listed, JSON.stringify({ key, bounds })).toEqual(expected);
  await checkCount(stage, open, expected.length);
}

/** A search that one index, or its key, can narrow, with perhaps a filter and an order. */
function randomSearch({ dice, tenants, indexes }) {
  const options = { reverse: dice.chance(0.5), ...(dice.chance(0.25) && { key: dice.pick(tenants) }) };
  const where = {};
  const name = dice.pick(INDEXES);
  const fields = COMPOUND[name] ?? [name];
  if (options.key === undefined || dice.chance(0.6)) {
    const fixed = dice.whole(indexes.get(name) === "hashed" ? 1 : 0, fields.length);
    for (const field of fields.slice(0, fixed)) where[field] = randomCondition(dice, field, true);
    const next = fields[fixed];
    if (next && dice.chance(0.7)) options.orderBy = next;
    if (next && (dice.chance(0.5) || fixed === 0)) where[next] = randomCondition(dice, next, false);
    // An order by a field that is fixed is no order at all, and leaves the choice of index open.
    if (next in where && (typeof where[next] !== "object" || where[next] === null || Array.isArray(where[next])))
      delete options.orderBy;
    if (new Set(where[next]?.in).size === 1) delete options.orderBy;
  }
  const other = dice.pick(Object.keys(MIXED));
  const isBare = Object.keys(where).length === 0 && !options.orderBy;
  if (!(other in where) && other !== options.orderBy && (isBare || dice.chance(0.4)))
    where[other] = randomFilter(dice, other);
  return { where, options };
}

async function checkFind(stage) {
  const { sim, tables, items, indexes } = stage;
  const { where, options } = randomSearch(stage);
  const { key, orderBy, reverse } = options;
  const open = (table, more) => table.find(where, { ...options, ...more });
  const about = JSON.stringify({ where, options, indexes: [...indexes] }).replace(/(.)\1{20,}/g, "$1…");
  const matching = (walked) =>
    [...items.values()].filter((item) => item.key === (key ?? item.key) && matches(item.value, where, walked));
  const probe = open(tables[0], {});
  const early = await sim.run(probe.toArray().catch((error) => error));
  if ([...indexes.values()].some(Boolean)) await delivered(sim);
  if (early instanceof Error || Object.values(where).some(Array.isArray)) {
    const refusal = await sim.run(probe.toArray().catch((error) => error));
    if (refusal instanceof Error) {
      expect(refusal.message, about).toMatch(/several values at once/);
      return expect(matching(), about).toEqual([]);
    }
  } else
    expect(
      matching().map(({ value }) => value),
      about,
    ).toEqual(expect.arrayContaining(early.map(({ value }) => value)));

  const listed = await listAll(stage, open);
  await sim.run(probe.page());
  const { index } = probe.explain();
  const keyOf = ({ value }) => orderKey(value, where, orderBy, reverse);
  const expected = matching(index);
  if (orderBy) {
    const steps = listed.slice(1).map((item, at) => rank(keyOf(item), keyOf(listed[at])) * (reverse ? -1 : 1));
    expect(
      steps.filter((step) => step < 0),
      about,
    ).toEqual([]);
  }
  expect(listed.sort(byKeyAndSort), about).toEqual(expected.sort(byKeyAndSort));
  await checkCount(stage, open, expected.length);
}

test.each(SEEDS)("every query, scan and find agrees with a sorted list: seed %i", async (seed) => {
  const stage = await stageFor(seed);
  const { dice } = stage;
  for (const field of INDEXES) {
    await write(stage);
    await changeIndex(stage, field);
  }
  for (let step = 0; step < STEPS; step++) {
    await dice.pick([write, disturb])(stage);
    if (dice.chance(0.03)) await changeIndex(stage);
    await dice.pick([checkRange, checkFind, checkFind])(stage);
  }
});
