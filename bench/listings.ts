// What listings and indexes cost, on two clusters of three processes: one with 10,000 items and one with 1,000,000.
// To use running clusters, give a phase and their addresses: `load SMALL LARGE`, which resumes, then `measure SMALL LARGE`.
import { fileURLToPath } from "node:url";
import { connect, type Database, type IndexOptions, type Listing } from "../dist/client/index.js";
import { printTable } from "../src/cli/terminal.js";
import { median, timed } from "./targets.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./versus/servers.js";

const BIN = fileURLToPath(new URL("../bin/ringlet.js", import.meta.url));
const SIZES = [10_000, 1_000_000] as const;
const ITEMS_PER_TENANT = 1000;
const MATCHES = 20;
/** One item in this many has the field of the global index. */
const GLOBAL_EVERY = 10;
const LOAD_BATCH = 10_000;
const SAMPLES = 300;
const LAG_SAMPLES = 30;
const WRITES = 20_000;
const PADDING = "x".repeat(70);

interface Shop {
  readonly db: Database;
  readonly size: number;
}

const below = (count: number): number => Math.floor(Math.random() * count);
const rows: string[][] = [["", "MEASURED", "TARGET"]];

function report(what: string, figure: string, target = "", isMet = true): void {
  rows.push([what, figure, target && `${target}: ${isMet ? "met" : "MISSED"}`]);
  if (!isMet) process.exitCode = 1;
}

async function startCluster(): Promise<string> {
  const ports = await freePorts(3);
  const founder = `127.0.0.1:${ports[0]}`;
  for (const port of ports) {
    const join = port === ports[0] ? [] : ["--join", founder];
    await startServer(process.execPath, [BIN, "start", "--dir", scratchDirectory(), "--port", String(port), ...join]);
  }
  return founder;
}

async function open(address: string, size: number): Promise<Shop> {
  const db = await eventually(() => connect(address, { timeout: "60s", retryFor: "60s" }));
  await eventually(async () => {
    const { settled, members } = await db.status();
    if (!settled || members.length < 3) throw new Error("The cluster did not settle");
  });
  return { db, size };
}

async function untilDelivered(db: Database): Promise<void> {
  while ((await db.status()).indexes.some(({ backlog }) => backlog > 0)) await new Promise((go) => setTimeout(go, 50));
}

/** Values of about 100 bytes. Each `batch` and each `owner` is shared by 20 items of different tenants. */
async function load({ db, size }: Shop): Promise<void> {
  const shop = await db.createTable("shop", { sort: "number" });
  await shop.createIndex("batch");
  await shop.createIndex("owner", { global: "hashed" });
  const itemAt = (at: number): [[string, number], object] => {
    const batch = `b${at % (size / MATCHES)}`;
    const value = { batch, ...(at % GLOBAL_EVERY === 0 && { owner: batch }), text: PADDING };
    return [[`tenant${Math.floor(at / ITEMS_PER_TENANT)}`, at], value];
  };
  for (let at = (await db.get<number>("loaded"))?.value ?? 0; at < size; at += LOAD_BATCH) {
    await shop.putMany(Array.from({ length: LOAD_BATCH }, (_, offset) => itemAt(at + offset)));
    await db.put("loaded", at + LOAD_BATCH);
  }
  await untilDelivered(db);
}

/** The two clusters take turns, so that whatever else the machine does falls on both. */
async function compare(what: string, shops: readonly Shop[], list: (shop: Shop) => Listing<unknown>): Promise<void> {
  const times = shops.map((): number[] => []);
  for (let sample = 0; sample < 2 * SAMPLES; sample++) {
    for (const [at, shop] of shops.entries()) {
      const time = await timed(async () => {
        if ((await list(shop).toArray()).length !== MATCHES) throw new Error(`${what} did not give ${MATCHES} items`);
      });
      if (sample >= SAMPLES) times[at]?.push(time);
    }
  }
  const [small, large] = times.map(median) as [number, number];
  report(`${what}, median`, `${small.toFixed(2)} ms, then ${large.toFixed(2)} ms`, "within 1.5x", large < 1.5 * small);
}

function findOwner({ db, size }: Shop): Listing<unknown> {
  return db.table("shop").find({ owner: `b${GLOBAL_EVERY * below(size / MATCHES / GLOBAL_EVERY)}` });
}

async function measureScan({ db, size }: Shop): Promise<void> {
  const memory: number[] = [];
  let count = 0;
  const ms = await timed(async () => {
    for await (const _ of db.table("shop").scan())
      if (++count % (size / 10) === 0) memory.push(process.memoryUsage.rss());
  });
  if (count !== size) throw new Error(`The scan gave ${count} of ${size} items`);
  const rate = Math.round((1000 * size) / ms);
  report("Full scan", `${rate.toLocaleString("en-US")} items/s`, "200,000", rate >= 200_000);
  report("  client's memory after each tenth", `${memory.map((bytes) => Math.round(bytes / 2 ** 20)).join(" ")} MiB`);
}

async function measureLag({ db }: Shop): Promise<void> {
  const shop = db.table("shop");
  const times: number[] = [];
  for (let sample = 0; sample < LAG_SAMPLES; sample++) {
    const owner = `new${Math.random()}`;
    await shop.put(["lag", 0], { owner });
    times.push(
      await timed(async () => {
        while ((await shop.find({ owner }).toArray()).length === 0);
      }),
    );
  }
  await shop.delete(["lag", 0]);
  const worst = Math.max(...times);
  report("Global lag", `median ${median(times).toFixed(0)} ms, worst ${worst.toFixed(0)} ms`, "1 s", worst < 1000);
}

/** New items, each with a new term, counted until the index has them all. */
async function measureWrites({ db }: Shop): Promise<void> {
  const kinds: [string, IndexOptions | undefined][] = [
    ["no index", undefined],
    ["a local index", {}],
    ["a global hashed index", { global: "hashed" }],
    ["a global ordered index", { global: "ordered" }],
  ];
  for (const [what, options] of kinds) {
    const table = await db.createTable("writes");
    if (options) await table.createIndex("term", options);
    const put = (at: number): [string, object] => [`key${at}`, { term: `t${at}`, text: PADDING }];
    const times: number[] = [];
    for (let at = 0; at < SAMPLES; at++) times.push(await timed(() => table.put(...put(-1 - at))));
    const acknowledgedMs = await timed(() => table.putMany(Array.from({ length: WRITES }, (_, at) => put(at))));
    const allMs = acknowledgedMs + (options?.global ? await timed(() => untilDelivered(db)) : 0);
    const rate = Math.round((1000 * WRITES) / allMs).toLocaleString("en-US");
    report(`Puts with ${what}`, `${rate}/s; one at a time, median ${median(times).toFixed(2)} ms`);
    await db.dropTable("writes");
  }
}

async function measure(small: Shop, large: Shop): Promise<void> {
  const shops = [small, large];
  await compare("20-item query", shops, ({ db, size }) =>
    db.table("shop").query(`tenant${below(size / ITEMS_PER_TENANT)}`, { reverse: true, limit: MATCHES }),
  );
  await compare("20-item local find", shops, ({ db, size }) =>
    db.table("shop").find({ batch: `b${below(size / MATCHES)}` }),
  );
  await compare("20-item global find", shops, findOwner);
  const listing = findOwner(large);
  await listing.toArray();
  const { ranges } = listing.explain();
  report("  index ranges asked", String(ranges), "1", ranges === 1);
  await measureScan(large);
  await measureLag(large);
  await measureWrites(small);
  printTable(rows);
}

const [phase, ...given] = process.argv.slice(2);
const openAt = async (at: 0 | 1): Promise<Shop> => open(given[at] ?? (await startCluster()), SIZES[at]);
const shops = [await openAt(0), await openAt(1)] as const;
if (phase !== "measure") for (const shop of shops) await load(shop);
if (phase !== "load") await measure(...shops);
process.exit();
