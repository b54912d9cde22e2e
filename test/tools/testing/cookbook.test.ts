import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { context } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import express from "express";
import session from "express-session";
import Keyv from "keyv";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../../dist/tools/testing/index.js";
import { bundle } from "../../../examples/bundle.js";
import { openCache } from "../../../examples/invalidated-cache.js";
import { openQueue } from "../../../examples/job-queue.js";
import { openKeyvStore } from "../../../examples/keyv-store.js";
import { pushItem } from "../../../examples/live-page.js";
import { publishReport } from "../../../examples/locked-report.js";
import { traceRinglet } from "../../../examples/opentelemetry.js";
import { runWorker } from "../../../examples/outbox-worker.js";
import { openOrders } from "../../../examples/pagination.js";
import { openLimiter } from "../../../examples/rate-limiter.js";
import { RingletStore } from "../../../examples/session-store.js";
import { openAccounts } from "../../../examples/sign-up.js";
import { openShop } from "../../../examples/stock-order.js";

const cluster = await startCluster({ peers: 3 });
afterAll(() => cluster.close());
const { db } = cluster;
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

test("the cookbook shows each recipe as it is tested", () => {
  const page = readFileSync("docs/cookbook.md", "utf8");
  const recipes = [...page.matchAll(/\]\(\.\.\/(examples\/.+?)\):\n\n```js\n(.*?)```/gs)];
  expect(recipes).toHaveLength(13);
  for (const [, file, code] of recipes) expect(code).toBe(readFileSync(file, "utf8").replace(/^\/\/.*\n/, ""));
});

test.each(["touch", "save"])(
  "a request that ends with a %s renews a session, but never after a logout",
  async (way) => {
    const store = await RingletStore.open(db);
    const [arrived, leave] = [gate(), gate()];
    const app = express().use(
      session({ store, secret: "test", resave: false, saveUninitialized: false, cookie: { maxAge: 60_000 } }),
    );
    app.get("/login", (request, response) => {
      request.session.user = "ada";
      response.end(request.sessionID);
    });
    app.get("/logout", (request, response) => request.session.destroy(() => response.end()));
    app.get("/:pace", async (request, response) => {
      if (request.params.pace === "slow") await (arrived.open() ?? leave.opened);
      if (way === "save" && request.session.user) request.session.views = (request.session.views ?? 0) + 1;
      response.end(request.session.user ?? "nobody");
    });
    const server = app.listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const site = `http://127.0.0.1:${server.address().port}`;
    const login = await fetch(`${site}/login`);
    const [id, cookie] = [await login.text(), login.headers.get("set-cookie").split(";")[0]];
    const visit = async (path) => (await fetch(site + path, { headers: { cookie } })).text();
    const stored = () => db.table("sessions").get(id);

    await db.table("sessions").touch(id, { ttl: "20s" });
    expect(await visit("/quick")).toBe("ada");
    expect((await stored()).expiresAt - Date.now()).toBeGreaterThan(20_000);
    expect((await stored()).value.views).toBe(way === "save" ? 1 : undefined);

    const slow = visit("/slow");
    await arrived.opened;
    await visit("/logout");
    leave.open();
    expect([await slow, await visit("/quick"), await stored()]).toEqual(["ada", "nobody", undefined]);
  },
);

test("the rate limiter lets just its limit through, and resets while it is hammered", async () => {
  const allows = await openLimiter(db, { limit: 5, window: "1h" });
  expect((await Promise.all(upTo(40).map(() => allows("ada")))).filter(Boolean)).toHaveLength(5);
  const brief = await openLimiter(db, { limit: 1, window: "300ms" });
  expect(await brief("bo")).toBe(true);
  await expect.poll(() => brief("bo"), { interval: 20, timeout: 20_000 }).toBe(true);
});

test("reports are built one at a time, and a builder that lost its lock publishes nothing", async () => {
  let building = 0;
  const build = async () => {
    expect(++building).toBe(1);
    await db.status();
    return building--;
  };
  await Promise.all(upTo(3).map(() => publishReport(db, "sales", build)));

  const overtaken = publishReport(db, "sales", async () => {
    await db.table("reports").patch("sales", { set: { fence: Number.MAX_SAFE_INTEGER, body: "newer" } });
    return "older";
  });
  await expect(overtaken).rejects.toThrow(/later holder/);
  expect((await db.table("reports").get("sales")).value.body).toBe("newer");
});

test("the queue gives each job to one worker, and a dead worker's job to another", async () => {
  let time = 0;
  const queue = await openQueue(db, "mail", { leaseMs: 100, now: () => time });
  for (const n of upTo(20)) await queue.add(n, n);
  await queue.add("later", 1000);
  time = 20;
  const abandoned = await queue.take();
  const done = [];
  const work = async () => {
    for (let job = await queue.take(); job; job = await queue.take()) done.push([job.task, await job.finish()]);
  };
  await Promise.all(upTo(4).map(work));
  expect(done.sort(([a], [b]) => a - b)).toEqual(upTo(19).map((n) => [n + 1, true]));

  time = 120;
  const again = await queue.take();
  expect([abandoned.task, again.task, again.attempts]).toEqual([0, 0, 2]);
  expect([await abandoned.finish(), await again.finish(), await queue.take()]).toEqual([false, true, undefined]);
});

test("Keyv stores, expires, deletes, and clears one namespace", async () => {
  const open = async (namespace) => new Keyv({ store: await openKeyvStore(db), namespace, throwOnErrors: true });
  const [users, pages] = [await open("users"), await open("pages")];
  await Promise.all([users.set("a", { photo: Buffer.of(1) }), users.set("b", 2, 60_000), pages.set("a", "home")]);
  expect(await users.get(["a", "b", "c"])).toEqual([{ photo: Buffer.of(1) }, 2, undefined]);
  expect((await db.table("keyv").get(["users", "users:b"])).expiresAt).toBeInstanceOf(Date);
  expect([await users.delete("b"), await users.delete("b")]).toEqual([true, false]);
  await users.clear();
  expect([await users.get("a"), await pages.get("a")]).toEqual([undefined, "home"]);
});

test("pages give each order once, newest first, while new ones arrive", async () => {
  const orders = await openOrders(db);
  const add = (tenant, n) => orders.add(tenant, { id: `o${n}`, status: n % 2 ? "paid" : "open", createdAt: n });
  await Promise.all(upTo(90).flatMap((n) => [add("acme", n), add("other", n)]));
  const pages = [await orders.page("acme", "open")];
  await add("acme", 100);
  while (pages.at(-1).next) pages.push(await orders.page("acme", "open", pages.at(-1).next));
  expect(pages.map((page) => page.orders.length)).toEqual([20, 20, 5]);
  expect(pages.flatMap((page) => page.orders.map(({ createdAt }) => createdAt))).toEqual(
    upTo(45).map((n) => 88 - 2 * n),
  );
});

test("a bundle runs with no node_modules", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "ringlet-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  await bundle("examples/shopping-cart.js", join(cwd, "cart.mjs"));
  const env = { RINGLET_PEER: cluster.addresses.join() };
  expect((await promisify(execFile)(process.execPath, ["cart.mjs"], { cwd, env })).stdout).toBe("guitar, strings\n");
});

test("OpenTelemetry gets a span for each call, under the caller's", async () => {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("test");
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const stop = traceRinglet(tracer);
  const parent = await tracer.startActiveSpan("request", async (span) => {
    await db.put("traced", 1);
    await expect(db.table("none").get("k")).rejects.toThrow();
    await db.listTables();
    return span.spanContext().spanId;
  });
  stop();
  await db.get("traced");
  const spans = exporter.getFinishedSpans();
  expect(spans.map((span) => [span.name, span.attributes["error.type"], span.parentSpanContext.spanId])).toEqual([
    ["put default", undefined, parent],
    ["get none", "no-such-table", parent],
    ["listTables", undefined, parent],
  ]);
});

test("a browser is pushed each score, and its watcher goes when it leaves", async () => {
  const games = await db.createTable("games");
  const app = express().get("/score", (_, response) => pushItem(games, "final", response));
  const server = app.listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { body } = await fetch(`http://127.0.0.1:${server.address().port}/score`);
  const events = body.pipeThrough(new TextDecoderStream()).getReader();
  expect((await events.read()).value).toBe("data: null\n\n");
  await games.put("final", { home: 1, note: "a\n\nb" });
  expect((await events.read()).value).toBe('data: {"home":1,"note":"a\\n\\nb"}\n\n');
  const watchers = async () => (await db.status()).members.reduce((sum, member) => sum + member.watchers, 0);
  await expect.poll(watchers, { timeout: 20_000 }).toBe(1);
  await events.cancel();
  await expect.poll(watchers, { timeout: 20_000 }).toBe(0);
});

test("of those who sign up with one name, one gets it, and the others keep their emails", async () => {
  const accounts = await openAccounts(db);
  const results = await Promise.all(upTo(8).map((n) => accounts.signUp({ email: `${n}@example.com`, name: "Ada" })));
  expect(results.filter(({ id }) => id)).toHaveLength(1);
  expect([await db.table("emails").scan().count(), await db.table("users").scan().count()]).toEqual([1, 1]);
  const winner = results.findIndex(({ id }) => id);
  const again = { email: `${winner}@example.com`, name: "ada" };
  expect(await accounts.signUp(again)).toEqual({ taken: ["emails", "names"] });
  await accounts.close(results[winner].id);
  expect(await accounts.signUp(again)).toHaveProperty("id");
});

test("orders never take more than the stock, nor part of an order, nor one order twice", async () => {
  const shop = await openShop(db);
  await Promise.all([shop.restock("tea", 10), shop.restock("cup", 100)]);
  const results = await Promise.all(upTo(16).map((n) => shop.order(`o${n % 8}`, { cup: 1, tea: 2 })));
  expect(new Set(results.map(String))).toEqual(new Set(["", "tea"]));
  expect((await db.table("stock").getMany(["tea", "cup"])).map(({ value }) => value)).toEqual([0, 95]);
  expect(await db.table("purchases").scan().count()).toBe(5);
});

test("a cache answers from memory until another client changes the item", async () => {
  const prices = await db.createTable("prices", { strong: true, changes: "1h" });
  const stopping = new AbortController();
  onTestFinished(() => stopping.abort());
  const get = await openCache(prices, { signal: stopping.signal });
  expect(get("tea")).toBe(get("tea"));
  for (const [write, value] of [
    [() => prices.put("tea", 2), 2],
    [() => prices.delete("tea"), undefined],
  ]) {
    await write();
    await expect.poll(() => get("tea"), { timeout: 20_000 }).toBe(value);
  }
});

test("outbox workers that die and race count each payment once", async () => {
  const payments = await db.createTable("payments", { strong: true, changes: "1h" });
  const totals = await db.createTable("totals", { strong: true });
  await payments.putMany(upTo(20).map((n) => [`p${n}`, n + 1]));
  const stopping = new AbortController();
  const { signal } = stopping;
  let effects = 0;
  const effect = (tx, { value }) => {
    tx.table("totals").increment("sum", value);
    if (++effects % 7 === 0) throw new Error("The worker died");
  };
  const supervise = async () => {
    while (!signal.aborted) await runWorker(db, { name: "sum", table: "payments", effect, signal }).catch(() => {});
  };
  const workers = [supervise(), supervise()];
  await expect.poll(async () => (await totals.get("sum"))?.value ?? 0, { timeout: 20_000 }).toBeGreaterThanOrEqual(210);
  await expect.poll(async () => (await db.table("cursors").get("sum")).value).toBe(await payments.changesCursor());
  stopping.abort();
  await Promise.all(workers);
  expect((await totals.get("sum")).value).toBe(210);
});
