// A cluster that is loaded once and then used by one benchmark after another, and the items that it holds.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import type { Database } from "../dist/client/index.js";
import { notEmpty } from "../src/cli/flags.js";
import { forEachIndex } from "../src/tools/bench/closed-loop.js";
import { LocalCluster } from "./local-cluster.js";
import { figure } from "./markdown.js";
import { scratchDirectory } from "./versus/servers.js";

export const SMALL_BYTES = 100;

const HEX = Array.from({ length: 65_536 }, (_, number) => number.toString(16).padStart(4, "0"));
/** Four hexadecimal digits. Each salt gives another shuffle of the numbers, so its two halves together never repeat. */
const high = (number: number, salt: number): string =>
  HEX[Math.imul(number + salt, 0x9e3779b1 + 2 * salt) >>> 16] as string;
const low = (number: number, salt: number): string =>
  HEX[Math.imul(number + salt, 0x9e3779b1 + 2 * salt) & 0xffff] as string;
const WORDS = ["größe", "顧客", "заказ", "مستخدم", "🎸", "παραγγελία", "ग्राहक"];

/** Every shape ends in hexadecimal digits that vary. */
export const KEY_SHAPES = {
  UUIDs: (n: number): string =>
    `${high(n, 1)}${low(n, 1)}-${high(n, 77_777)}-${low(n, 77_777)}-${high(n, 5e8)}-${low(n, 5e8)}${high(n, 3e8)}${low(n, 3e8)}`,
  "Long paths": (n: number): string =>
    `/srv/tenants/${n % 97}/projects/quarterly reports/archive/${2000 + (n % 25)}/attachments/originals/${high(n, 1)}/${low(n, 1)}`,
  "Non-ASCII": (n: number): string => `${WORDS[n % 7]}·${WORDS[(n >> 3) % 7]}·${high(n, 1)}${low(n, 1)}`,
};
const SHAPES = Object.values(KEY_SHAPES);

/** The shapes take turns. No two numbers below 2^31 share a key. */
export function keyOf(number: number): string {
  return (SHAPES[number % SHAPES.length] as (n: number) => string)(number);
}

const VARIANTS = 251;
const LETTERS = Buffer.from(
  Array.from({ length: 2 ** 20 + VARIANTS }, (_, at) => 97 + ((Math.imul(at * at, 0x9e3779b1) >>> 8) % 26)),
).toString("latin1");

/** It follows from the key, so that any read can be checked. */
export function textOf(key: string, bytes: number): string {
  const at = Number.parseInt(key.slice(-4), 16) % VARIANTS;
  return LETTERS.slice(at, at + bytes);
}

export function checkText(key: string, bytes: number, found: unknown): void {
  if (found !== textOf(key, bytes))
    throw new Error(`A read gave ${found === undefined ? "nothing" : "the wrong value"}`);
}

/** A write after a version that is sent again, because a peer was slow, may conflict with itself. Nothing else may. */
export const MERGING_TWINS = {
  merge(values: unknown[]): unknown {
    if (new Set(values).size > 1) throw new Error("A key had different values at once");
    return values[0];
  },
};

export function commandWithKeep(name: string): Command {
  return new Command(name).option("--keep <folder>", "load clusters here on first use, and reuse them later", notEmpty);
}

const CHECKPOINT_ITEMS = 250_000;
const MAX_LOADERS = 512;
const MAX_LOADING_BYTES = 4 * 1024 * 1024;

export class KeptCluster {
  private constructor(
    readonly cluster: LocalCluster,
    readonly items: number,
  ) {}

  /** Its table `default` has `items` small values. Each size, and each of a baseline release, has its own folder in `keep`. */
  static async open(items: number, keep = scratchDirectory(), baseline?: string): Promise<KeptCluster> {
    const dir = join(keep, `${items}-items${baseline ? "-baseline" : ""}`);
    const kept = new KeptCluster(await LocalCluster.open(dir, baseline), items);
    await kept.loadOnce("default", items, SMALL_BYTES, (db, index) => {
      const key = keyOf(index);
      return db.put(key, textOf(key, SMALL_BYTES));
    });
    return kept;
  }

  /** Goes on from where an earlier run stopped, which may be the end. */
  async loadOnce(
    name: string,
    count: number,
    bytes: number,
    put: (db: Database, index: number) => Promise<unknown>,
  ): Promise<void> {
    const path = join(this.cluster.dir, `${name}.loaded`);
    const db = await this.cluster.connect({ retryFor: "2m", timeout: "2m" });
    const callers = loadersFor(bytes);
    for (let done = existsSync(path) ? Number(readFileSync(path, "utf8")) : 0; done < count; ) {
      const [first, batch, startedAt] = [done, Math.min(CHECKPOINT_ITEMS, count - done), performance.now()];
      await forEachIndex(batch, { callers }, (index) => put(db, first + index));
      done += batch;
      writeFileSync(path, String(done));
      const perSecond = (batch * 1000) / (performance.now() - startedAt);
      console.error(`Loaded ${figure(done)} of ${figure(count)} into ${name}, at ${figure(perSecond)} a second`);
    }
    await db.close();
  }
}

export function loadersFor(bytes: number): number {
  return Math.min(MAX_LOADERS, Math.ceil(MAX_LOADING_BYTES / bytes));
}
