import { expect, onTestFinished, test } from "vitest";
import { sleep, systemClock } from "../../../src/base/clock.js";
import { startCluster } from "../../../src/tools/testing/index.js";

test("sixteen callers count without a gap or a repeat while each peer in turn is killed and restarted", async () => {
  const cluster = await startCluster({ peers: 3 });
  onTestFinished(() => cluster.close());
  const counters = await cluster.db.createTable<number>("counters", { strong: true });
  const numbers: number[] = [];
  const failures: unknown[] = [];
  let counting = true;
  const callers = Array.from({ length: 16 }, async () => {
    while (counting) {
      await counters.increment("hits").then(
        (number) => numbers.push(number),
        (error) => failures.push(error),
      );
      await sleep(systemClock, Math.random() * 4);
    }
  });
  const progress = (from = numbers.length) =>
    expect.poll(() => numbers.length, { timeout: 30_000 }).toBeGreaterThan(from + 200);

  try {
    for (const peer of cluster.peers) {
      await progress();
      await cluster.kill(peer);
      await progress();
      await cluster.restart(peer);
      await cluster.waitUntilHealthy();
    }
  } finally {
    counting = false;
    await Promise.all(callers);
  }

  expect(failures).toEqual([]);
  expect(numbers.toSorted((a, b) => a - b)).toEqual(numbers.map((_, i) => i + 1));
  expect((await counters.get("hits"))?.value).toBe(numbers.length);
});
