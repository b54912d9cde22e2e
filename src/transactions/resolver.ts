import { messageOf } from "../base/errors.js";
import { REPLICATION_MS, TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type Decision, unpackPositions, type Work } from "../model/work.js";
import type { Finisher } from "../replication/work/unfinished-work.js";
import { tableAt } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import type { Sends } from "./sends.js";

/** Resolves the intents of each committed decision that this peer owns, and then forgets the decision. */
export class Resolver implements Finisher {
  /** The stamp times of the decisions in hand, by their record. */
  private readonly begun = new Map<Position, Set<number>>();

  constructor(
    private readonly parts: Pick<Parts, "clock" | "log" | "maps">,
    private readonly sends: Sends,
  ) {}

  begin(decider: Position, { decisions }: Work): void {
    if (decisions.length === 0) return;
    const { clock, log } = this.parts;
    const begun = this.begun.get(decider) ?? new Set();
    this.begun.set(decider, begun);
    for (const decision of decisions) {
      const { time } = decision.stamp;
      if (begun.has(time)) continue;
      begun.add(time);
      const end = (): void => {
        begun.delete(time);
        if (begun.size === 0) this.begun.delete(decider);
      };
      this.finish(decider, decision).then(end, (error: unknown) => {
        log.debug({}, `Could not resolve a transaction yet: ${messageOf(error)}`);
        // The record's next round begins it again, or else a replica's reminder does.
        clock.after(REPLICATION_MS.resolveRetry, end);
      });
    }
  }

  private async finish(decider: Position, { stamp, positions, generation: prepared }: Decision): Promise<void> {
    const { maps } = this.parts;
    // By an older map, a table that was made lately would pass for one that was dropped.
    if (maps.current.epoch < prepared) await maps.reach(prepared, TIMEOUT_MS.mapWait);
    const map = maps.current;
    // The decision was committed under a generation no later than this epoch.
    let generation = map.epoch;
    const left = unpackPositions(positions).filter((position) => tableAt(map, position)?.options.strong);
    const replies = await Promise.all(
      left.map((position) => this.sends.resolve({ position, hops: 0, stamp, generation })),
    );
    for (const reply of replies) generation = Math.max(generation, reply.generation);
    await this.sends.forget({ position: decider, hops: 0, stamp, generation });
  }
}
