import { type Random, shuffled } from "../../base/random.js";

export const FAULT_KINDS = [
  "kill",
  "restart",
  "kill-all",
  "pause",
  "partition",
  "one-way",
  "slow",
  "skew",
  "join",
  "leave",
  "replace",
  "damage",
  "put-back",
  "reload",
] as const;
export type FaultKind = (typeof FAULT_KINDS)[number];

/** Calls a second. It leaves two cores room for restarts and moves, which a heavier load draws out to minutes. */
export const DEFAULT_RATE = 100;

export interface PlannedFault {
  readonly kind: FaultKind;
  /** It begins then, or when the one before has ended. */
  readonly atMs: number;
  readonly holdMs: number;
}

const SHORTEST_SLOT_MS = 1500;
const LONGEST_SLOT_MS = 5000;

/** One fault at a time with calm between, in shuffled rounds, so that every kind comes up before any repeats. */
export function planFaults(random: Random, kinds: readonly FaultKind[], durationMs: number): PlannedFault[] {
  if (kinds.length === 0) return [];
  const fewest = Math.ceil(durationMs / LONGEST_SLOT_MS);
  const most = Math.max(1, Math.floor(durationMs / SHORTEST_SLOT_MS));
  const count = Math.min(Math.max(kinds.length, fewest), most);
  const slotMs = durationMs / count;
  const order: FaultKind[] = [];
  while (order.length < count) order.push(...shuffled(random, kinds));
  return order
    .slice(0, count)
    .map((kind, slot) => ({ kind, atMs: (slot + 0.2) * slotMs, holdMs: (0.4 + 0.35 * random()) * slotMs }));
}
