import type { Timer } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import { REPLICATION_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import type { Stamp } from "../model/stamp.js";
import { type Attempt, type Intent, isSameAttempt, type Work } from "../model/work.js";
import type { StrongRouter } from "../replication/strong/router.js";
import type { Task } from "../replication/strong/tasks.js";
import type { Finisher } from "../replication/work/unfinished-work.js";
import type { Position } from "../ring/position.js";
import { notSettled, type Settler } from "./settler.js";

/** Past this, a write that meets the same intent is refused as `overloaded`. */
const MAX_BEHIND_INTENT = 16_384;

interface Queue {
  readonly intent: Intent;
  /** A command has no attempt. */
  readonly writers: { readonly task: Task; readonly attempt: Attempt | undefined }[];
  readonly timer: Timer;
  isSettling: boolean;
}

/**
 * The writers that an intent has blocked. They wait outside the key's queue, where they would keep out the very step
 * that frees them. An older attempt aborts the intent at once, so no cycle of waits can form. Anyone does after a while.
 */
export class Waiting implements Finisher {
  private readonly queues = new Map<Position, Queue>();

  constructor(
    private readonly parts: Pick<Parts, "clock">,
    private readonly router: StrongRouter,
    private readonly settler: Settler,
  ) {}

  add(position: Position, intent: Intent, task: Task, attempt?: Attempt): void {
    const queue = this.queueFor(position, intent);
    if (queue.writers.length >= MAX_BEHIND_INTENT) {
      task.caller.fail(new RingletError("overloaded", "Too many writes wait for a transaction on this one key"));
      return;
    }
    queue.writers.push({ task, attempt });
    if (attempt && compareAges(attempt, intent) < 0) this.settle(position, queue);
  }

  /** The note may be that old only because one intent has followed another, so this one gets the usual time. */
  takeOver(position: Position, { intent }: Work): void {
    if (intent) this.queueFor(position, intent);
  }

  /** Puts the writers that wait for this attempt back in the key's queue: commands first, and then the oldest. */
  wake(position: Position, stamp: Stamp): void {
    const queue = this.queues.get(position);
    if (!queue || !isSameAttempt(queue.intent, { stamp })) return;
    const writers = this.close(position, queue).sort((a, b) => compareAges(a.attempt, b.attempt));
    for (const { task } of writers) this.router.resubmit(position, task);
  }

  private queueFor(position: Position, intent: Intent): Queue {
    const known = this.queues.get(position);
    if (known && isSameAttempt(known.intent, intent)) return known;
    // Another owner has ended that intent meanwhile.
    if (known) this.wake(position, known.intent.stamp);
    const timer = this.parts.clock.after(REPLICATION_MS.intentPatience, () => this.settle(position, queue));
    const queue: Queue = { intent, writers: [], timer, isSettling: false };
    this.queues.set(position, queue);
    return queue;
  }

  private settle(position: Position, queue: Queue): void {
    if (queue.isSettling) return;
    queue.isSettling = true;
    this.settler.settle(position, queue.intent).then(
      () => this.wake(position, queue.intent.stamp),
      (error: unknown) => {
        if (this.queues.get(position) !== queue) return;
        for (const { task } of this.close(position, queue)) task.caller.fail(notSettled(error));
      },
    );
  }

  private close(position: Position, { timer, writers }: Queue): Queue["writers"] {
    this.queues.delete(position);
    timer.cancel();
    return writers;
  }
}

function compareAges(a: Attempt | undefined, b: Attempt | undefined): number {
  return (a?.age ?? 0) - (b?.age ?? 0) || (a?.stamp.origin ?? 0) - (b?.stamp.origin ?? 0);
}
