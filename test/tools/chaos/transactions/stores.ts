// Histories from model stores, some of which isolate transactions too little.
import { randomBelow, seededRandom } from "../../../../src/base/random.js";
import type { Step, Transaction } from "../../../../src/tools/chaos/transactions/history.js";

export type Isolation = "strict" | "snapshot" | "read committed" | "stale reads" | "torn commits" | "lost commits";

type State = ReadonlyMap<string, readonly string[]>;

/** Transaction `n` takes effect at time `n`, somewhere inside its call, or after it if its outcome is unknown. */
export function historyOf(isolation: Isolation, seed: number, count: number, keys = 5): Transaction[] {
  const random = seededRandom(seed);
  const states: State[] = [new Map()];
  const history: Transaction[] = [];
  const named = new Set<string>();
  for (let now = 1; now <= count; now++) {
    const outcome = random() < 0.8 ? "ok" : random() < 0.5 ? "outcome-unknown" : "unavailable";
    const start = now - random() * 6;
    const end = outcome === "ok" ? now + random() * 6 : start + random() * 8;
    // Keys go out of use, as in a long run, so that lists stay short.
    const wanted = Array.from({ length: 1 + randomBelow(random, 4) }, () => ({
      key: `k${Math.floor(now / 100) + randomBelow(random, keys)}`,
      appends: random() < 0.5,
    }));
    const latest = states[now - 1];
    const atStart = states[Math.max(0, Math.floor(start))];
    const isStale = isolation === "stale reads" && !wanted.some(({ appends }) => appends);
    const view = () => {
      if (isStale) return states[Math.max(0, now - 20)];
      if (isolation === "read committed") return random() < 0.5 ? atStart : latest;
      return isolation === "snapshot" ? atStart : latest;
    };
    const own = new Map<string, string[]>();
    const steps = wanted.map(({ key, appends }, at): Step => {
      named.add(key);
      const mine = own.get(key) ?? [];
      if (!appends) return { type: "read", table: "t", key, list: [...(view().get(key) ?? []), ...mine] };
      own.set(key, [...mine, `${now}.${at}`]);
      return { type: "append", table: "t", key, element: `${now}.${at}` };
    });
    // Snapshot isolation lets the first committer win.
    const clashes = isolation === "snapshot" && [...own.keys()].some((key) => latest.get(key) !== atStart.get(key));
    const isLost = isolation === "lost commits" && random() < 0.05;
    const commits = !clashes && !isLost && (outcome === "ok" || (outcome === "outcome-unknown" && random() < 0.5));
    const written = commits ? [...own].slice(0, isolation === "torn commits" && outcome !== "ok" ? 1 : undefined) : [];
    const next = new Map(latest);
    for (const [key, elements] of written) next.set(key, [...(latest.get(key) ?? []), ...elements]);
    states.push(next);
    history.push({ caller: now % 8, start, end, outcome: clashes ? "conflict" : outcome, steps });
  }
  for (const key of named) {
    const steps: Step[] = [{ type: "read", table: "t", key, list: states[count].get(key) ?? [] }];
    history.push({ caller: 0, start: count + 20, end: count + 21, outcome: "ok", steps });
  }
  return history.sort((a, b) => a.end - b.end);
}
