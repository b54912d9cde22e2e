// What a transaction does to an item's record. Nothing that a step answers is true until its round is committed.
import { ANY_VERSION } from "../model/command.js";
import { evaluateAll } from "../model/evaluate-all.js";
import type { Stamp } from "../model/stamp.js";
import { type Intent, isSameAttempt } from "../model/work.js";
import type { Answer } from "../protocol/strong-items.js";
import type { Conflict, Prepared, PrepareRequest } from "../protocol/transactions.js";
import type { KeyStateMachine } from "../replication/strong/state-machine.js";

export interface Blocked {
  readonly outcome: "blocked";
  readonly intent: Intent;
}

const CONFLICT: Conflict = { outcome: "conflict", through: 0 };

/**
 * A failed command takes an intent too. The client can then prove that its failures and its reads held at one moment,
 * by finding each intent still there when it releases them.
 */
export function prepare(
  machine: KeyStateMachine,
  { attempt, settledThrough, readVersion, commands, returnsItem }: PrepareRequest,
  generation: number,
): Prepared | Conflict | Blocked {
  const { work, item } = machine;
  const own = work.intent && isSameAttempt(work.intent, attempt) ? work.intent : undefined;
  if (!own) {
    // The decision may still be there for other items, so an intent that was put back would be committed twice.
    const earlier = machine.recall(attempt.stamp);
    if (earlier) return earlier.outcome === "forgotten" ? { outcome: "conflict", through: earlier.through } : CONFLICT;
    // If neither outcome of the intent in the way would leave what was read, there is nothing to wait for.
    const mayBeAsRead = readVersion === ANY_VERSION || readVersion === item.version;
    if (!mayBeAsRead && readVersion !== work.intent?.write?.version) return CONFLICT;
    if (work.intent) return { outcome: "blocked", intent: work.intent };
  }
  // The item cannot change under an intent, so a retry comes to the same results.
  const { results, value, returned } = evaluateAll(commands, item, machine.agreed.start);
  // The intent keeps other writers out, so this room is still there for the resolve, which cannot be refused.
  if (value && !own?.write) machine.checkRoom();
  if (!own) machine.remember(attempt.stamp, settledThrough, "done");
  let write = own?.write;
  if (!own || (value && !write)) {
    write = value && { version: value.content.kind === "tombstone" ? 0 : machine.tick(), content: value.content };
    const { stamp, age, decider } = attempt;
    machine.setWork({ ...work, intent: { stamp, age, decider, write } });
  }
  const answers: Answer[] = [...results];
  const last = results.at(-1);
  if (value && write && last) {
    const { version, content } = write;
    const { outcome, number } = last;
    answers[answers.length - 1] = { outcome, version, number, expiresAt: content.expiresAt, value: returned };
  } else if (last && returned) answers[answers.length - 1] = { ...last, value: returned };
  return { outcome: "prepared", generation, answers, item: returnsItem ? machine.read() : undefined };
}

/** Ends the attempt's intent, and gives whether it was there. */
export function resolve(machine: KeyStateMachine, stamp: Stamp, isCommitted: boolean): boolean {
  const { work } = machine;
  const { intent } = work;
  if (!intent || !isSameAttempt(intent, { stamp })) {
    // The prepare may be on its way, or waiting. It would leave an intent that holds others up until it is aborted.
    if (!isCommitted && !machine.recall(stamp)) machine.remember(stamp, 0, "condition-failed");
    return false;
  }
  if (isCommitted && intent.write) machine.install(intent.write.version, intent.write.content);
  machine.setWork({ ...work, intent: undefined });
  return true;
}
