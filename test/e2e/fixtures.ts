import { setTimeout as sleep } from "node:timers/promises";
import { test as base, expect } from "vitest";
import type { Database } from "../../src/client/index.js";
import { type Run, Sandbox, until } from "./harness.js";

export const test = base.extend<{ box: Sandbox }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
  box: async ({}, use) => {
    const box = await Sandbox.open();
    await use(box);
    await box.close();
  },
});

export function expectRefusal({ code, stderr }: Awaited<Run["done"]>, exitCode: number, cause: RegExp) {
  expect(stderr).toMatch(cause);
  expect(stderr).not.toMatch(/^\s+at .*:\d+/m);
  expect(code).toBe(exitCode);
}

export function items(prefix: string, count: number): [string, string][] {
  return Array.from({ length: count }, (_, i) => [`${prefix}:${i}`, `value ${i} of ${prefix}`]);
}

export async function expectStored(db: Database, entries: Iterable<[string, unknown]>, options?: { r: number }) {
  const expected = [...entries];
  const found = await db.getMany(
    expected.map(([key]) => key),
    options,
  );
  expect(expected.map(([key], i) => [key, found[i]?.value])).toEqual(expected);
}

/** Leaves the peers some CPU on a small machine. */
const PACE_MS = 5;

/** Callers that each write to keys of their own through one client, and read back through another. A fault stops them. */
export class Traffic {
  readonly acknowledged = new Map<string, number>();
  readonly faults: string[] = [];
  private rounds = 0;
  private stopped = false;
  private readonly callers: Promise<void>[];

  constructor(clients: Database[], callers = 4) {
    this.callers = Array.from({ length: callers }, async (_, caller) => {
      for (let n = 0; !this.stopped && this.faults.length === 0; n++) {
        const [writer, reader] = [0, 1].map((step) => clients[(caller + n + step) % clients.length]);
        const key = `traffic:${caller}:${n % 100}`;
        try {
          await writer.put(key, n);
          this.acknowledged.set(key, n);
          const read = (await reader.get(key))?.value;
          if (read !== n) this.faults.push(`${key} read ${read} after ${n} was written`);
        } catch (error) {
          this.faults.push(`${key}: ${error}`);
        }
        this.rounds++;
        await sleep(PACE_MS);
      }
    });
  }

  /** Waits for this many more rounds, or for a fault. */
  async flows(rounds: number) {
    const goal = this.rounds + rounds;
    await until("traffic flows", () => this.rounds >= goal || this.faults.length > 0);
  }

  async stop() {
    this.stopped = true;
    await Promise.all(this.callers);
  }
}
