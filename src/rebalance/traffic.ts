import type { Clock } from "../base/clock.js";
import { SAMPLE_EVERY } from "../forwarding/meter.js";
import type { Traffic } from "../protocol/hot-report.js";
import type { TrafficSlots } from "../protocol/surveys.js";
import { bucketOf, noLatencies, p99 } from "./latencies.js";

const SLOT_MS = 5000;
const SLOTS = 60;

/** The latencies that this peer sampled in the last five minutes, so that a page that has just opened can draw them. */
export class TrafficHistory {
  /** For each slot that has any, the count in each bucket that has any. */
  private readonly slots = new Map<number, Map<number, number>>();

  constructor(private readonly clock: Clock) {}

  add(latencyMs: number): void {
    const now = this.currentSlot();
    let counts = this.slots.get(now);
    if (!counts) {
      // Slots ahead go too, as a clock that was set back would keep them for ever.
      for (const slot of this.slots.keys()) if (slot < now - SLOTS || slot > now) this.slots.delete(slot);
      counts = new Map();
      this.slots.set(now, counts);
    }
    const bucket = bucketOf(latencyMs);
    counts.set(bucket, (counts.get(bucket) ?? 0) + 1);
  }

  /** The slot under way is left out, since its rate would look like a drop. */
  read(): TrafficSlots {
    const first = this.currentSlot() - SLOTS;
    return Array.from({ length: SLOTS }, (_, at) => [...(this.slots.get(first + at) ?? [])]);
  }

  /** By the wall clock, so that the peers' slots end together. One whose clock is wrong is still less than a slot out. */
  private currentSlot(): number {
    return Math.floor(this.clock.now() / SLOT_MS);
  }
}

export function sumTraffic(histories: readonly TrafficSlots[]): Traffic {
  const slotSeconds = SLOT_MS / 1000;
  const slots = Array.from({ length: SLOTS }, (_, at) => {
    const latencies = noLatencies();
    let samples = 0;
    for (const [bucket, count] of histories.flatMap((history) => history[at] ?? [])) {
      if (latencies[bucket] === undefined) continue;
      latencies[bucket] += count;
      samples += count;
    }
    return { rate: (samples * SAMPLE_EVERY) / slotSeconds, p99Ms: p99(latencies) };
  });
  return { slotSeconds, slots };
}
