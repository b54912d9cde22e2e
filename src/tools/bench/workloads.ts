import { type Random, randomBelow } from "../../base/random.js";
import type { Request } from "./closed-loop.js";
import type { Dataset } from "./dataset.js";
import { chooser, type Distribution } from "./distributions.js";

type Operation = "read" | "update" | "insert" | "scan" | "read-modify-write";

export interface Workload {
  /** `share` of the requests are the first operation, and the rest the second. */
  readonly mix: readonly [Operation, Operation?];
  readonly share: number;
  readonly distribution: Distribution;
}

/** `a` to `f` are YCSB's core workloads. */
export const WORKLOADS = {
  put: { mix: ["update"], share: 1, distribution: "uniform" },
  get: { mix: ["read"], share: 1, distribution: "uniform" },
  a: { mix: ["read", "update"], share: 0.5, distribution: "zipfian" },
  b: { mix: ["read", "update"], share: 0.95, distribution: "zipfian" },
  c: { mix: ["read"], share: 1, distribution: "zipfian" },
  d: { mix: ["read", "insert"], share: 0.95, distribution: "latest" },
  e: { mix: ["scan", "insert"], share: 0.95, distribution: "zipfian" },
  f: { mix: ["read", "read-modify-write"], share: 0.5, distribution: "zipfian" },
} as const satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

const LONGEST_SCAN = 100;

/** The workload's requests on a loaded dataset. */
export function requestOf(
  name: WorkloadName,
  data: Dataset,
  distribution: Distribution = WORKLOADS[name].distribution,
  random: Random = Math.random,
): Request {
  const choose = chooser(distribution, () => data.count, random);
  const requests: Record<Operation, Request> = {
    read: () => data.read(choose()),
    update: () => data.update(choose()),
    insert: () => data.insert(),
    scan: () => data.scan(choose(), 1 + randomBelow(random, LONGEST_SCAN)),
    "read-modify-write": () => data.readModifyWrite(choose()),
  };
  const { mix, share }: Workload = WORKLOADS[name];
  const [first, second] = [requests[mix[0]], mix[1] && requests[mix[1]]];
  return second ? (caller) => (random() < share ? first : second)(caller) : first;
}

export function describeMix(name: WorkloadName): string {
  const { mix, share }: Workload = WORKLOADS[name];
  return mix.map((operation, at) => `${Math.round(100 * (at === 0 ? share : 1 - share))}% ${operation}`).join(", ");
}
