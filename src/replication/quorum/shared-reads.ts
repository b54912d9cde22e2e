import { toRingletError } from "../../base/errors.js";
import { randomBelow, seededRandom } from "../../base/random.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { GetReply } from "../../protocol/items.js";
import type { Range, Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import type { ReplicationParts } from "../parts.js";
import { ReadRound } from "./read-round.js";

type Caller = Waiter<GetReply, void>;

/** Has the reads of a hot item that arrive in one turn of the event loop share one round. */
export class SharedReads {
  /** Rounds that have yet to begin. One that has begun may have read before a write that a later caller has seen. */
  private readonly gathering = new Map<string, Caller[]>();
  /** Picks the replica to ask. In strict turns, two hot items that alternate would each always get the same one. */
  private readonly random = seededRandom(0);

  constructor(private readonly parts: ReplicationParts) {}

  read(table: Table, range: Range, quorum: number | undefined, position: Position, caller: Caller): void {
    const key = `${range.generation} ${quorum} ${position}`;
    const waiting = this.gathering.get(key);
    if (waiting) {
      waiting.push(caller);
      return;
    }
    const callers = [caller];
    this.gathering.set(key, callers);
    this.parts.clock.soon(() => {
      this.gathering.delete(key);
      const all = together(callers);
      try {
        // This peer may have begun to drop the range since, and would then count its own "not found".
        if (!rangeOfGeneration(this.parts, { position, generation: range.generation })) throw STALE_MAP;
        new ReadRound(this.parts, table, this.rotated(range), quorum, position, all).start();
      } catch (error) {
        all.fail(toRingletError(error));
      }
    });
  }

  /** A round asks the earliest replicas that are ready, so each of the others is put first as often. */
  private rotated(range: Range): Range {
    const others = range.replicas.filter((peer) => peer !== this.parts.self);
    const first = others[randomBelow(this.random, others.length)];
    return first ? { ...range, replicas: [first, ...range.replicas.filter((peer) => peer !== first)] } : range;
  }
}

function together(callers: readonly Caller[]): Caller {
  return {
    reply(reply) {
      for (const caller of callers) caller.reply(reply);
    },
    fail(error) {
      for (const caller of callers) caller.fail(error);
    },
    slow() {
      for (const caller of callers) caller.slow?.();
    },
  };
}
