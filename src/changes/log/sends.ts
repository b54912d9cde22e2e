import type { Parts } from "../../forwarding/parts.js";
import type { appendCall, readPageCall, writePageCall } from "../../protocol/changes.js";
import type { Send, StrongRouter } from "../../replication/strong/router.js";
import type { KeyStateMachine } from "../../replication/strong/state-machine.js";
import type { Step } from "../../replication/strong/tasks.js";
import type { Position } from "../../ring/position.js";

/** The requests that a peer makes of an owner, which may be itself. Each is tried once. */
export interface Sends {
  readonly append: Send<typeof appendCall>;
  readonly readPage: Send<typeof readPageCall>;
  readonly writePage: Send<typeof writePageCall>;
}

export interface LogParts extends Pick<Parts, "clock" | "log" | "maps"> {
  readonly router: StrongRouter;
  readonly sends: Sends;
}

/** Resolves once the step's round is committed. Fails if this peer no longer owns the key. */
export function runHere<Reply>(router: StrongRouter, position: Position, step: Step<Reply>): Promise<Reply> {
  return new Promise((reply, fail) => router.resubmit(position, { change: undefined, step, caller: { reply, fail } }));
}

export const TIDY: Step<void> = { writes: true, run: (machine: KeyStateMachine) => machine.tidyChanges() };
