// Each feature as a request to time, with the check that keeps a wrong answer from counting as a fast one.
import { ok, strictEqual } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Database } from "../../dist/client/index.js";
import { randomBelow } from "../../src/base/random.js";
import type { Request } from "../../src/tools/bench/closed-loop.js";
import { checkText, keyOf, MERGING_TWINS, SMALL_BYTES, textOf } from "../kept-cluster.js";
import { scratchDirectory } from "../versus/servers.js";
import { documentOf, erase, FIRST_SPARE, groupOf, keysFrom, type Size, store } from "./data.js";
import type { Conditions, Found, Way, Wish } from "./ways.js";

export interface Setting {
  readonly way: Way;
  readonly size: Size;
  readonly callers: number;
  /** For preparing and checking, which are not timed. */
  readonly db: Database;
}

export interface Trial {
  readonly request: Request;
  /** The most requests that it has data for. */
  readonly limit?: number;
  /** What one request counts for in the rate, if not 1. */
  readonly items?: number;
  /** Checks what was written, and puts things back. */
  finish?(): Promise<unknown>;
}

/** Gives nothing where the way does not offer it, or the size does not apply. */
export type Feature = (setting: Setting) => Promise<Trial | undefined> | Trial | undefined;

const PAGE_ITEMS = 100;
const MAX_EXPORTED_ITEMS = 200_000;
const MAX_VERSIONS = 2048;

const countIn = (table: string, size: Size): number => (table === "default" ? size.items : size.sideItems);
const anyKey = (table: string, size: Size): string =>
  keyOf(size.first + randomBelow(Math.random, countIn(table, size)));

const get =
  (table: string): Feature =>
  ({ way, size }) => ({
    request() {
      const key = anyKey(table, size);
      return way.get(table, key).then((found) => checkText(key, size.bytes, found?.value));
    },
  });

/** The keys that one request writes, by a number below `count`. */
interface Choices {
  readonly table: string;
  readonly count: number;
  keysOf(choice: number): string[];
}

/**
 * No two callers make the same choice. A write stores the value that its key had, so only versions can show that it
 * happened: each caller's first choice is its own number, whose keys are read before and after.
 */
async function overwrite(
  { db, size, callers }: Setting,
  { table, count, keysOf }: Choices,
  write: (choice: number) => Promise<unknown>,
): Promise<Trial> {
  const read = (choice: number): Promise<(Found | undefined)[]> =>
    db.table(table).getMany(keysOf(choice), table === "strong" ? {} : MERGING_TWINS);
  const before = await Promise.all(Array.from({ length: callers }, (_, caller) => read(caller)));
  const begun = new Set<number>();
  const check = async (caller: number): Promise<void> => {
    for (const [at, found] of (await read(caller)).entries()) {
      checkText(keysOf(caller)[at] as string, size.bytes, found?.value);
      ok(found?.version !== before[caller]?.[at]?.version, "A write left no trace");
    }
  };
  return {
    items: keysOf(0).length,
    request(caller) {
      const round = begun.has(caller) ? randomBelow(Math.random, Math.floor(count / callers)) : 0;
      begun.add(caller);
      return write(round * callers + caller);
    },
    finish: () => Promise.all([...begun].map(check)),
  };
}

/** For writes after a version: later cells must not meet the conflicts that a retry may have left. */
async function thenResolving({ db, size }: Setting, written: Set<string>, trial: Promise<Trial>): Promise<Trial> {
  const { finish, ...rest } = await trial;
  return { ...rest, finish: async () => finish?.().finally(() => store(db, [...written], size.bytes)) };
}

function inMainTable({ first, items }: Size, together = 1): Choices {
  const keysOf = (choice: number): string[] => keysFrom(first + choice * together, together);
  return { table: "default", count: Math.floor(items / together), keysOf };
}

const putAfter =
  (table: string, conditionOn: (version: string) => Conditions): Feature =>
  async (setting) => {
    const { way, size, db } = setting;
    const count = Math.min(countIn(table, size), size.spare, MAX_VERSIONS);
    const keys = keysFrom(size.first + randomBelow(Math.random, countIn(table, size) - count + 1), count);
    const versions = (await db.table(table).getMany(keys)).map((found) => found?.version as string);
    const written = new Set<string>();
    const trial = overwrite(setting, { table, count, keysOf: (at) => keys.slice(at, at + 1) }, async (at) => {
      const key = keys[at] as string;
      if (table !== "strong") written.add(key);
      versions[at] = (await way.put(table, key, textOf(key, size.bytes), conditionOn(versions[at] as string))).version;
    });
    return thenResolving(setting, written, trial);
  };

const listGroup =
  (table: string, wishFor: (group: number) => Omit<Wish, "limit">): Feature =>
  ({ way, size }) => ({
    items: size.group,
    async request() {
      const group = groupOf(size, size.first + randomBelow(Math.random, size.sideItems - size.group + 1));
      const { items } = await way.list(table, { limit: size.group, ...wishFor(group) });
      const [prefix, document] = [keyOf(group), documentOf(size, group)];
      strictEqual(items.length, size.group, "A listing had the wrong number of items");
      const isRight = (key: string, value = {} as typeof document): boolean =>
        key.startsWith(prefix) && value.group === document.group && value.text === document.text;
      ok(
        items.every(({ key, value }) => isRight(key, value as typeof document)),
        "A listing had a wrong item",
      );
    },
  });

/** The command line gets through few, so it need not wait for many to be made. */
const spareKeys = ({ size, callers }: Setting): string[] => keysFrom(FIRST_SPARE, Math.min(size.spare, callers * 80));

export const FEATURES: Record<string, Feature> = {
  get: get("default"),
  "strong get": get("strong"),
  getMany: ({ way: { getMany }, size }) =>
    getMany && {
      items: size.group,
      async request() {
        const keys = Array.from({ length: size.group }, () => anyKey("default", size));
        const found = await getMany(keys);
        for (const [at, key] of keys.entries()) checkText(key, size.bytes, found[at]?.value);
      },
    },
  query: listGroup("sorted", (group) => ({ key: keyOf(group) })),
  "scan ordered": listGroup("ordered", (group) => ({ prefix: `${keyOf(group)}/` })),
  "scan hashed"({ way, size }) {
    if (size.bytes !== SMALL_BYTES) return undefined;
    const cursors: (string | undefined)[] = [];
    const pages: number[] = [];
    return {
      items: PAGE_ITEMS,
      async request(caller) {
        const cursor = cursors[caller];
        const page = await way.list("default", { limit: PAGE_ITEMS, ...(cursor && { cursor }) });
        strictEqual(page.items.length, PAGE_ITEMS, "A page was short");
        for (const { key, value } of page.items) checkText(key, String(value).length, value);
        // Begins again before the table's end, so that every page is full.
        pages[caller] = ((pages[caller] ?? 0) + 1) % Math.floor(size.items / PAGE_ITEMS);
        cursors[caller] = pages[caller] === 0 ? undefined : page.cursor;
      },
    };
  },
  "find local": listGroup("local", (group) => ({ where: `group=g${group}` })),
  "find global": listGroup("global", (group) => ({ where: `group=g${group}` })),
  async export({ way: { export: exportTable }, size, db }) {
    if (!exportTable) return undefined;
    const isSmall = size.bytes === SMALL_BYTES;
    const [table, items] = isSmall ? ["default", Math.min(size.items, MAX_EXPORTED_ITEMS)] : ["exported", size.items];
    if (!isSmall) await db.createTable(table).then(() => store(db, keysFrom(size.first, items), size.bytes, table));
    return {
      items,
      limit: 1,
      async request() {
        let lines = 0;
        for await (const line of exportTable(table)) {
          const { key, value } = JSON.parse(line);
          checkText(key, value.length, value);
          if (++lines === MAX_EXPORTED_ITEMS) break;
        }
        strictEqual(lines, items, `An export had ${lines} of ${items} items`);
      },
      finish: async () => isSmall || db.dropTable(table),
    };
  },
  put(setting) {
    const { way, size } = setting;
    return overwrite(setting, inMainTable(size), (choice) => {
      const key = keyOf(size.first + choice);
      return way.put("default", key, textOf(key, size.bytes));
    });
  },
  putMany(setting) {
    const { way, size } = setting;
    const { putMany } = way;
    if (!putMany) return undefined;
    const choices = inMainTable(size, size.group);
    return overwrite(setting, choices, (choice) =>
      putMany(choices.keysOf(choice).map((key) => [key, textOf(key, size.bytes)])),
    );
  },
  update(setting) {
    const { way, size } = setting;
    const { update } = way;
    if (!update) return undefined;
    const written = new Set<string>();
    const trial = overwrite(setting, inMainTable(size), (choice) => {
      const key = keyOf(size.first + choice);
      written.add(key);
      return update(key, (value) => {
        checkText(key, size.bytes, value);
        return value as string;
      });
    });
    return thenResolving(setting, written, trial);
  },
  "put after": putAfter("default", (after) => ({ after })),
  "conditional put": putAfter("strong", (ifVersion) => ({ ifVersion })),
  async increment({ way, size, callers, db }) {
    if (size.bytes !== SMALL_BYTES) return undefined;
    const keys = keysFrom(FIRST_SPARE, callers);
    const sums = (await db.table<number>("strong").getMany(keys)).map((found) => found?.value ?? 0);
    return {
      async request(caller) {
        const sum = await way.increment("strong", keys[caller] as string);
        strictEqual(sum, (sums[caller] as number) + 1, "An increment gave the wrong sum");
        sums[caller] = sum;
      },
    };
  },
  ttl(setting) {
    const { way, size, db } = setting;
    const keys = spareKeys(setting);
    let sent = 0;
    return {
      request() {
        const key = keys[sent++ % keys.length] as string;
        return way.put("default", key, textOf(key, size.bytes), { ttl: "10m" });
      },
      async finish() {
        const found = await db.getMany(keys.slice(0, Math.min(sent, setting.callers)));
        await erase(db, keys.slice(0, sent));
        ok(
          found.every((item) => item?.expiresAt),
          "An item had no expiry",
        );
      },
    };
  },
  async delete(setting) {
    const { way, size, db } = setting;
    const keys = spareKeys(setting);
    await store(db, keys, size.bytes);
    let sent = 0;
    return {
      limit: keys.length,
      request: () => way.delete(keys[sent++] as string),
      async finish() {
        await erase(db, keys.slice(sent));
        strictEqual((await db.getMany(keys)).filter(Boolean).length, 0, "A deleted item was found");
      },
    };
  },
  import({ way: { import: importFile }, size, db }) {
    if (!importFile) return undefined;
    const keys = keysFrom(FIRST_SPARE, size.spare * 2);
    const path = join(scratchDirectory(), "items.jsonl");
    writeFileSync(path, keys.map((key) => `${JSON.stringify({ key, value: textOf(key, size.bytes) })}\n`).join(""));
    return {
      items: keys.length,
      limit: 1,
      request: () => importFile(path),
      async finish() {
        const found = await db.getMany(keys);
        await erase(db, keys);
        for (const [at, key] of keys.entries()) checkText(key, size.bytes, found[at]?.value);
      },
    };
  },
};
