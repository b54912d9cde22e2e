// What follows one run of a transaction's function.
import { lookCall } from "../../protocol/transactions.js";
import { tableAt } from "../../ring/cluster-map.js";
import { Deciders } from "./deciders.js";
import type { Entry } from "./draft.js";
import { failureIn, TransactionError } from "./failures.js";
import { Holds, type Standing } from "./holds.js";
import { ask } from "./requests.js";
import type { Run } from "./run.js";

/** An attempt whose positions are longer than this would make every round of a shared deciding record slow. */
const MAX_SHARED_BYTES = 2048;

/** Whether all that the run has read was so at one moment. It writes nothing. */
export async function isConsistent({ session, draft, holds }: Run): Promise<boolean> {
  const read = [...draft.entries.values()].filter(({ seen }) => seen);
  if (read.length <= 1) return true;
  if (holds) return holds.release();
  // Every second read begins after every first has ended. So if none differs, they all held at the moment in between.
  const isUnchanged = async ({ position, seen }: Entry): Promise<boolean> => {
    const { version, counter } = await ask(session, lookCall, { position, hops: 0, withValue: false });
    return version === seen?.version && (version !== 0 || counter === seen.counter);
  };
  return (await Promise.all(read.map(isUnchanged))).every(Boolean);
}

/** Commits the run's writes. Gives `false`, or rejects with `LOST`, if the function must run again. */
export async function conclude(run: Run, standing: Standing): Promise<boolean> {
  const { session, draft } = run;
  const entries = [...draft.entries.values()].filter(({ seen, commands }) => seen || commands.length > 0);
  if (entries.every(({ commands }) => commands.length === 0)) return isConsistent(run);
  // An item that is held is not prepared again. If a restore has replaced its table, nothing else would keep what was
  // read there out of the new one.
  if (run.holds && entries.some(({ position }) => !tableAt(session.map, position))) return false;
  const bytes = entries.reduce((sum, { position }) => sum + position.length, 0);
  const found = Deciders.of(session).table(session);
  const decisions = found instanceof Promise ? await found : found;
  const holds = run.holds ?? new Holds(session, standing, decisions, bytes <= MAX_SHARED_BYTES, entries);
  try {
    const due = run.holds ? entries.filter(({ commands }) => commands.length > 0) : entries;
    // The first refusal ends the attempt. A release then finds each other prepare, or refuses it when it comes.
    const replies = await Promise.all(due.map((entry) => holds.prepare(entry, false)));
    for (const [at, { answers }] of replies.entries()) (due[at] as Entry).answers = answers;
    const failures = due.flatMap((entry) => failureIn(session, entry, entry.answers) ?? []);
    const writes = due.some(({ commands }) => commands.some(({ change }) => change.kind !== "check"));
    if (writes && failures.length === 0) return await holds.commit();
    if (entries.length > 1 && !(await holds.release())) return false;
    if (failures.length > 0) throw new TransactionError(failures.sort((a, b) => a.index - b.index));
    return true;
  } finally {
    holds.end();
  }
}
