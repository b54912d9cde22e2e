import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ConflictError, connect } from "../../src/index.js";
import { refusal, sandbox } from "./peers.js";

const { start, keep, newDir } = sandbox();
const peer = await start();
const db = keep(await connect([peer.address]));
await db.put("kept", "safe");

test.each([
  ["", "text"],
  ['{"looks":"like JSON"}', "text"],
  ["\ufeff🎸\0", "text"],
  [new Uint8Array([0, 255]), "binary"],
  [new Uint8Array(), "binary"],
  [null, "json"],
  [false, "json"],
  [0.1, "json"],
  [2 ** 53 + 2, "json"],
  [Number.MAX_SAFE_INTEGER, "json"],
  [{ items: ["guitar", { strings: 6 }], lone: "\ud800" }, "json"],
])("%j reads back the same, as %s", async (value, kind) => {
  const { version } = await db.put("value", value);
  expect(await db.get("value")).toStrictEqual({ value, version, expiresAt: undefined });
  expect((await db.get("value", { raw: true })).kind).toBe(kind);
});

const cycle = {};
cycle.self = cycle;

test.each([
  [Number.NaN, /NaN/],
  [undefined, /undefined/],
  [1n, /bigint/],
  [new Map(), /Map/],
  [{ when: new Date() }, /when is a Date/],
  [[undefined], /undefined/],
  [{ bytes: new Uint8Array(1) }, /Uint8Array/],
  [cycle, /cycle/],
  ["\ud800", /surrogate/],
])("a value that would change is refused (%#)", async (value, cause) => {
  await expect(db.put("kept", value)).rejects.toMatchObject(refusal("invalid", cause));
  expect((await db.get("kept")).value).toBe("safe");
});

test("a stored number that JavaScript would round is read only as bytes", async () => {
  const bytes = new TextEncoder().encode("[12345678901234567890]");
  await db.put("wide", bytes, { kind: "json" });
  await expect(db.get("wide")).rejects.toMatchObject(refusal("invalid", /raw: true/));
  expect((await db.get("wide", { raw: true })).value).toEqual(bytes);
});

test.each([
  [{ tll: "1h" }, /Unknown option "tll"/],
  [{ ttl: 30 }, /unit/],
  [{ ttl: "0s" }, /above zero/],
  [{ w: 4 }, /3 replicas/],
  [{ after: undefined }, /after/],
  [{ after: "" }, /after/],
  [{ after: "nonsense" }, /not a version/],
  [{ ifVersion: undefined }, /ifVersion/],
  [{ ifAbsent: true }, /strong/],
  [null, /object/],
])("the options %o are refused", async (options, cause) => {
  await expect(db.put("kept", "lost", options)).rejects.toMatchObject(refusal("invalid", cause));
  expect((await db.get("kept")).value).toBe("safe");
});

test("keys and values are taken up to their limits and no further", async () => {
  await db.put("é".repeat(1024), "é".repeat(2 ** 19));
  expect((await db.get("é".repeat(1024))).value).toHaveLength(2 ** 19);
  await expect(db.put(`${"é".repeat(1024)}k`, 1)).rejects.toMatchObject(refusal("too-large", /2,048/));
  await expect(db.put("kept", new Uint8Array(2 ** 20 + 1))).rejects.toMatchObject(refusal("too-large", /1 MiB/));
  await expect(db.get("")).rejects.toMatchObject(refusal("invalid", /empty/));
  await expect(db.get(7)).rejects.toMatchObject(refusal("invalid", /string/));
});

test("concurrent updates all survive, until a write after them resolves the conflict", async () => {
  const merge = (carts) => [...new Set(carts.flat())].sort();
  const other = keep(await connect(peer.address));
  const add = (fruit, cart = []) => [...cart, fruit];
  const addBoth = async (cart) => {
    await other.update("cart", (same) => add("figs", same), { merge });
    return add("pears", cart);
  };
  await db.update("cart", addBoth, { merge });
  const conflict = await db.get("cart").catch((error) => error);
  expect(conflict).toBeInstanceOf(ConflictError);
  expect(conflict.values.toSorted()).toEqual([["figs"], ["pears"]]);
  expect((await db.get("cart", { merge })).value).toEqual(["figs", "pears"]);
  await expect(db.put("kept", 1, { after: conflict.version })).rejects.toMatchObject(refusal("invalid", /this key/));
  await db.put("cart", ["plums"], { after: conflict.version });
  expect((await db.get("cart")).value).toEqual(["plums"]);
  await db.delete("cart");
  expect(await db.get("cart")).toBeUndefined();
});

test("update keeps an expiry, and put clears it", async () => {
  await db.put("session", 1, { ttl: "1h" });
  const { expiresAt } = await db.get("session");
  expect(expiresAt.getTime()).toBeGreaterThan(Date.now());
  await db.update("session", (count) => count + 1, { merge: (counts) => Math.max(...counts) });
  expect(await db.get("session")).toMatchObject({ value: 2, expiresAt });
  await db.put("session", 3);
  expect((await db.get("session")).expiresAt).toBeUndefined();
});

test("putMany and getMany keep their order", async () => {
  const entries = Array.from({ length: 2000 }, (_, n) => [`many:${n % 1500}`, n]);
  expect(await db.putMany(entries)).toHaveLength(2000);
  const expected = new Map([...entries, ["many:absent", undefined]]);
  expect((await db.getMany(expected.keys())).map((item) => item?.value)).toEqual([...expected.values()]);
});

test("tables keep their items apart, and another client sees them come and go", async () => {
  const other = keep(await connect(peer.address, { direct: false }));
  const notes = await db.createTable("notes", { replicas: 1 });
  await db.createTable("notes", { replicas: 1 });
  await expect(db.createTable("notes", { replicas: 2 })).rejects.toMatchObject(refusal("invalid", /exists/));
  await expect(db.createTable("a/b")).rejects.toMatchObject(refusal("invalid", /name/));
  await notes.put("kept", "a note");
  expect((await other.table("notes").get("kept")).value).toBe("a note");
  expect((await other.get("kept")).value).toBe("safe");
  expect(await db.alterTable("notes", { sloppy: true })).toMatchObject({ name: "notes", sloppy: true });

  await db.dropTable("notes");
  await expect(other.table("notes").get("kept")).rejects.toMatchObject(refusal("no-such-table", /notes/));
  await db.createTable("notes");
  expect(await other.table("notes").get("kept")).toBeUndefined();
  expect((await other.listTables()).map(({ name }) => name)).toEqual(["default", "notes"]);
});

test("close waits for the requests under way, and refuses later ones", async () => {
  const brief = await connect(peer.address);
  const written = brief.put("last", "word");
  await brief.close();
  await written;
  await expect(brief.get("last")).rejects.toMatchObject(refusal("invalid", /closed/));
  expect((await db.get("last")).value).toBe("word");
});

/** Rejects unless the script's process exits by itself. */
async function run(script) {
  const flags = ["--import", "tsx", "--input-type=module", "--eval", script];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 50_000, killSignal: "SIGKILL" });
  return JSON.parse(stdout);
}

const source = (path) => JSON.stringify(new URL(`../../src/${path}`, import.meta.url));

test("after close, no socket or timer keeps the process alive", async () => {
  const waitedFor = await run(`
    const fired = [];
    const { default: timers } = await import("node:timers");
    const { setTimeout: after } = timers;
    globalThis.setTimeout = timers.setTimeout = function setTimeout(action, delayMs) {
      const timer = after(() => (timer.hasRef() && fired.push(delayMs), action()), delayMs);
      return timer;
    };
    (await import("node:module")).syncBuiltinESMExports();
    const { connect, startPeer } = await import(${source("index.ts")});
    const peer = await startPeer({ dir: ${JSON.stringify(newDir())}, port: 0 });
    const db = await connect(peer.address);
    await db.put("k", "v");
    const { sleep, systemClock } = await import(${source("base/clock.ts")});
    await sleep(systemClock, 7);
    if (!fired.includes(7)) throw new Error("Ringlet's timers are not being watched");
    await db.close();
    await peer.close();
    fired.length = 0;
    process.on("exit", () => console.log(JSON.stringify(fired)));
  `);
  expect(waitedFor).toEqual([]);
});

test("the client alone loads no native module, and a new peer no LMDB", async () => {
  const { value, byClient, byPeer } = await run(`
    const loaded = () => process.report.getReport().sharedObjects.filter((path) => path.endsWith(".node"));
    const { connect } = await import(${source("client/index.ts")});
    const db = await connect(${JSON.stringify(peer.address)});
    const { value } = await db.get("kept");
    await db.close();
    const byClient = loaded();
    const { startPeer } = await import(${source("index.ts")});
    await (await startPeer({ dir: ${JSON.stringify(newDir())}, port: 0 })).close();
    console.log(JSON.stringify({ value, byClient, byPeer: loaded() }));
  `);
  expect({ value, byClient }).toEqual({ value: "safe", byClient: [] });
  expect(byPeer.join()).not.toMatch(/lmdb/);
});
