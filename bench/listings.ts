// What listings and indexes cost, on two clusters of three processes: one with 10,000 items and one with 1,000,000.
// `--keep FOLDER` loads the clusters there on first use, going on from where an earlier run stopped, and reuses them later.
// To use running clusters, give a phase and their addresses: `load SMALL LARGE`, which resumes, then `measure SMALL LARGE`.
// For a short run: `--items 40000 --samples 50 --only finds,counts` or `--only writes`. `--port` is the first of six.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { connect, type Database, type IndexOptions, type Listing } from "../dist/client/index.js";
import { printTable } from "../src/cli/terminal.js";
import { Server } from "./local-cluster.js";
import { median, timed } from "./targets.js";
import { eventually, freePorts, scratchDirectory } from "./versus/servers.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    items: { type: "string", default: "1000000" },
    samples: { type: "string", default: "300" },
    writes: { type: "string", default: "40000" },
    only: { type: "string", default: "finds,counts,lag,writes" },
    port: { type: "string" },
    keep: { type: "string" },
  },
});
const SIZES = [10_000, Number(flags.items)] as const;
const PARTS = flags.only.split(",");
const STATUSES = ["open", "paid", "sent", "closed"];
const ITEMS_PER_TENANT = 1000;
const MATCHES = 20;
/** One item in this many has the fields of the global indexes. */
const GLOBAL_EVERY = 10;
const LOAD_BATCH = 10_000;
const SAMPLES = Number(flags.samples);
const FIRST_ROUNDS = 3;
const LATER_FIND_ROUNDS = 15;
const LAG_SAMPLES = 30;
const WRITES = Number(flags.writes);
const WRITE_ROUNDS = 3;
/** Six peers that use less CPU time than this in a second have nothing left to do. */
const RESTING_MS = 400;
const MAX_REST_S = 90;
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

const servers: Server[] = [];

async function startCluster(number: number): Promise<string> {
  const ports = flags.port ? [0, 1, 2].map((at) => Number(flags.port) + 3 * number + at) : await freePorts(3);
  const addresses = ports.map((port) => `127.0.0.1:${port}`);
  const folder = flags.keep ? join(flags.keep, `listings-${SIZES[number]}`) : scratchDirectory();
  mkdirSync(folder, { recursive: true });
  for (const [at, port] of ports.entries()) {
    const server = new Server(join(folder, `peer-${at + 1}`), port);
    server.start(at === 0 && !existsSync(server.dir) ? [] : [`--join=${addresses}`]);
    servers.push(server);
  }
  return addresses[0] as string;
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
  while ((await db.status()).indexes.some(({ backlog }) => backlog > 0)) await sleep(50);
}

/** A load or a restart leaves compactions behind, which only the large cluster would pay for. */
async function untilResting(): Promise<void> {
  const cpuMs = (): number => servers.reduce((sum, server) => sum + server.cpuMs(), 0);
  for (let seconds = 0, before = -RESTING_MS; seconds < MAX_REST_S && cpuMs() - before >= RESTING_MS; seconds++) {
    before = cpuMs();
    await sleep(1000);
  }
}

/** Values of about 130 bytes. Each `batch` and each `owner` is shared by 20 items of different tenants. */
async function load({ db, size }: Shop): Promise<void> {
  const shop = await db.createTable("shop", { sort: "number" });
  await shop.createIndex("batch");
  await shop.createIndex("owner", { global: "hashed" });
  await shop.createIndex("byStatus", { fields: ["status", "createdAt"] });
  await shop.createIndex("byQueue", { fields: ["queue", "createdAt"], global: "hashed" });
  const itemAt = (at: number): [[string, number], object] => {
    const batch = `b${at % (size / MATCHES)}`;
    const rare = at % GLOBAL_EVERY === 0 && { owner: batch, queue: STATUSES[(at / GLOBAL_EVERY) % STATUSES.length] };
    const value = { batch, status: STATUSES[at % STATUSES.length], createdAt: at, ...rare, text: PADDING };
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

/** The newest 20 of one or two statuses before some time. */
function findNewest(field: string, statuses: number): (shop: Shop) => Listing<unknown> {
  return ({ db, size }) => {
    const where = { [field]: { in: STATUSES.slice(0, statuses) }, createdAt: { lt: size - below(size / 2) } };
    return db.table("shop").find(where, { orderBy: "createdAt", reverse: true, limit: MATCHES });
  };
}

/** Only the first rounds have the count's code yet to be compiled, so `laterRounds` are reported apart from them. */
async function measureCount(what: string, open: () => Listing<unknown>, laterRounds = 0): Promise<void> {
  const [listTimes, countTimes]: [number[], number[]] = [[], []];
  for (let round = 0; round < FIRST_ROUNDS + laterRounds; round++) {
    let [listed, counted] = [0, 0];
    listTimes.push(
      await timed(async () => {
        for await (const _ of open()) listed++;
      }),
    );
    countTimes.push(
      await timed(async () => {
        counted = await open().count();
      }),
    );
    if (listed !== counted) throw new Error(`${what} listed ${listed} items, and counted ${counted}`);
  }
  const reportRounds = (label: string, from: number, to?: number): void => {
    const [listMs, countMs] = [median(listTimes.slice(from, to)), median(countTimes.slice(from, to))];
    const figure = `${countMs.toFixed(1)} ms, and listing ${listMs.toFixed(1)} ms: ${(listMs / countMs).toFixed(1)}x`;
    report(label, figure, "3x", listMs >= 3 * countMs);
  };
  reportRounds(`Count of ${what}`, 0, FIRST_ROUNDS);
  if (laterRounds > 0) reportRounds(`  in the next ${laterRounds} rounds`, FIRST_ROUNDS);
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

interface WriteFigures {
  /** Of new items, each with a new term. */
  readonly rate: number;
  /** Of the same items again, each with another term. */
  readonly replacingRate: number;
  readonly singleMs: number;
}

/** Puts are counted until the index has them all. */
async function measureWrites({ db }: Shop): Promise<void> {
  const kinds: [string, IndexOptions | undefined][] = [
    ["no index", undefined],
    ["a local index", {}],
    ["a global hashed index", { global: "hashed" }],
    ["a global ordered index", { global: "ordered" }],
  ];
  // The kinds take turns, and the first round only warms the peers up.
  const rounds = kinds.map((): WriteFigures[] => []);
  for (let round = 0; round <= WRITE_ROUNDS; round++) {
    for (const [at, [, options]] of kinds.entries()) rounds[at]?.push(await timeWrites(db, options));
  }
  const medianOf = (at: number, figure: keyof WriteFigures): number =>
    median((rounds[at] ?? []).slice(1).map((round) => round[figure]));
  for (const [at, [what, options]] of kinds.entries()) {
    const reportRate = (label: string, figure: keyof WriteFigures, more = ""): void => {
      const [rate, share] = [medianOf(at, figure), medianOf(at, figure) / medianOf(0, figure)];
      const text = `${Math.round(rate).toLocaleString("en-US")}/s, ${Math.round(100 * share)}%${more}`;
      report(label, text, options?.global ? "50%" : "", !options?.global || share >= 0.5);
    };
    reportRate(`Puts with ${what}`, "rate", `; one at a time, median ${medianOf(at, "singleMs").toFixed(2)} ms`);
    reportRate("  that replace a term", "replacingRate");
  }
}

async function timeWrites(db: Database, options: IndexOptions | undefined): Promise<WriteFigures> {
  // A run that was cut short may have left it in a kept cluster.
  if ((await db.listTables()).some(({ name }) => name === "writes")) await db.dropTable("writes");
  const table = await db.createTable("writes");
  if (options) await table.createIndex("term", options);
  const put = (at: number, letter: string): [string, object] => [`key${at}`, { term: letter + at, text: PADDING }];
  const times: number[] = [];
  for (let at = 0; at < SAMPLES; at++) times.push(await timed(() => table.put(...put(-1 - at, "t"))));
  const rateOf = async (letter: string): Promise<number> => {
    const acknowledgedMs = await timed(() => table.putMany(Array.from({ length: WRITES }, (_, at) => put(at, letter))));
    return (1000 * WRITES) / (acknowledgedMs + (options?.global ? await timed(() => untilDelivered(db)) : 0));
  };
  const figures = { rate: await rateOf("t"), replacingRate: await rateOf("u"), singleMs: median(times) };
  await db.dropTable("writes");
  return figures;
}

async function measureFinds(small: Shop, large: Shop): Promise<void> {
  const shops = [small, large];
  await compare("20-item query", shops, ({ db, size }) =>
    db.table("shop").query(`tenant${below(size / ITEMS_PER_TENANT)}`, { reverse: true, limit: MATCHES }),
  );
  await compare("20-item local find", shops, ({ db, size }) =>
    db.table("shop").find({ batch: `b${below(size / MATCHES)}` }),
  );
  await compare("20-item ordered local find", shops, findNewest("status", 1));
  await compare("  of two statuses", shops, findNewest("status", 2));
  await compare("20-item ordered global find", shops, findNewest("queue", 1));
  await compare("20-item global find", shops, findOwner);
  const listing = findOwner(large);
  await listing.toArray();
  const { ranges } = listing.explain();
  report("  index ranges asked", String(ranges), "1", ranges === 1);
}

async function measureCounts(large: Shop): Promise<void> {
  const shop = large.db.table("shop");
  await measureScan(large);
  await measureCount("a scan", () => shop.scan());
  await measureCount("a query of 1,000", () => shop.query("tenant1"), SAMPLES);
  await measureCount("a find of 10,000", () => shop.find({ status: "open", createdAt: { lt: 40_000 } }));
  const end = Math.min(large.size, 400_000);
  const what = `a global find of ${(end / GLOBAL_EVERY / STATUSES.length).toLocaleString("en-US")}`;
  await measureCount(what, () => shop.find({ queue: "open", createdAt: { lt: end } }), LATER_FIND_ROUNDS);
}

const [phase, ...given] = positionals;
const openAt = async (at: 0 | 1): Promise<Shop> => open(given[at] ?? (await startCluster(at)), SIZES[at]);
const small = await openAt(0);
if (flags.only !== "writes") {
  const large = await openAt(1);
  if (phase !== "measure") for (const shop of [small, large]) await load(shop);
  if (servers.length > 0) await untilResting();
  if (phase === "load") process.exit();
  if (PARTS.includes("finds")) await measureFinds(small, large);
  if (PARTS.includes("counts")) await measureCounts(large);
  if (PARTS.includes("lag")) await measureLag(large);
}
if (PARTS.includes("writes")) await measureWrites(small);
printTable(rows);
process.exit();
