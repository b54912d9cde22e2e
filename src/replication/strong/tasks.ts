// What waits in a key's queue at its owner.
import { toRingletError } from "../../base/errors.js";
import { NEVER } from "../../model/content.js";
import type { KeyState } from "../../model/strong-record.js";
import type { Intent } from "../../model/work.js";
import type { CommandReply, CommandRequest, StrongReading } from "../../protocol/strong-items.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import type { KeyStateMachine, Sighting } from "./state-machine.js";

/** Anything but a read or a command that takes its turn in a key's round, such as a transaction's prepare. */
export interface Step<Reply> {
  /** Whether it may change the state. Otherwise the machine may lack the receipts. */
  readonly writes: boolean;
  readonly beginsLifetime?: boolean;
  /** `generation` is the one that the round is committed under. It may throw, before it has changed anything. */
  run(machine: KeyStateMachine, generation: number): Reply;
}

export type Task =
  /** A read. One that `rewrites` has the record written anew, without its lapsed receipts. */
  | {
      readonly change: undefined;
      readonly step?: undefined;
      readonly caller: Waiter<StrongReading, void>;
      readonly rewrites?: true;
    }
  | { readonly change: CommandRequest; readonly step?: undefined; readonly caller: Waiter<CommandReply, void> }
  | { readonly change: undefined; readonly step: Step<unknown>; readonly caller: Waiter<unknown, void> };

/** Takes over the reads and commands that have met an intent, which leave the key's queue. */
export interface IntentRules {
  read(position: Position, sighting: Sighting, caller: Waiter<StrongReading, void>): void;
  wait(position: Position, intent: Intent, task: Task): void;
}

export function mayWrite({ change, step }: Task): boolean {
  return change !== undefined || step?.writes === true;
}

/** Whether a lifetime may begin or end. Other receipts need no agreed time, as forgetting one early is safe. */
export function dependsOnTime({ content, receipts, work }: KeyState, batch: readonly Task[]): boolean {
  return (
    content.expiresAt !== NEVER ||
    (work?.intent?.write?.content.expiresAt ?? NEVER) !== NEVER ||
    receipts.some(({ request }) => request !== 0) ||
    batch.some(({ change, step }) =>
      change
        ? change.command.ttlMs > 0 || change.command.initialTtlMs > 0 || change.idempotency !== 0
        : step?.beginsLifetime,
    )
  );
}

/** Runs the task now, and returns the sending of its answer, which must wait until the new state is committed. */
export function answerFrom(
  machine: KeyStateMachine,
  task: Task,
  position: Position,
  generation: number,
  rules: IntentRules,
): () => void {
  const { intent } = machine.work;
  try {
    if (task.change) {
      const reply = machine.apply(task.change);
      return () => (reply ? task.caller.reply(reply) : rules.wait(position, intent as Intent, task));
    }
    if (task.step) {
      const reply = task.step.run(machine, generation);
      return () => task.caller.reply(reply);
    }
  } catch (error) {
    return () => task.caller.fail(toRingletError(error));
  }
  if (intent) {
    const sighting = machine.sight();
    return () => rules.read(position, sighting, task.caller);
  }
  const reading = machine.read();
  return () => task.caller.reply(reading);
}
