import { isTransient, RingletError } from "../../base/errors.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { hasFeature, TRANSACTIONS } from "../../ring/features.js";
import type { Session } from "../session/session.js";
import { requireFeature } from "../upgrade.js";
import { conclude, isConsistent } from "./conclude.js";
import { Deciders } from "./deciders.js";
import { Holds, type Standing } from "./holds.js";
import { LOST } from "./requests.js";
import { Run } from "./run.js";

/** After this many lost attempts, reads take intents. The oldest transaction then wins, however busy its items are. */
const OPTIMISTIC_ATTEMPTS = 2;
/** It gives up only after this many, and the client's timeout. */
const MIN_ATTEMPTS = 20;

/** Runs `body` until what it read is still so when its writes commit. */
export async function runTransaction<Result>(
  session: Session,
  body: (run: Run) => Result | Promise<Result>,
): Promise<Result> {
  if (!hasFeature(session.map, TRANSACTIONS)) await requireFeature(session, TRANSACTIONS);
  const { clock, timeoutMs } = session.options;
  const deadline = clock.elapsed() + timeoutMs;
  const standing: Standing = { age: 0, forgotten: 0 };
  for (let attempts = 1, takesIntents = false; ; attempts++) {
    session.scope?.check();
    const began = clock.elapsed();
    const decisions = takesIntents ? await Deciders.of(session).table(session) : undefined;
    const run = new Run(session, decisions && new Holds(session, standing, decisions, false, []));
    try {
      const ended = await attempt(run, standing, body);
      if (ended) return ended.result;
    } catch (error) {
      if (error !== LOST) throw error;
    } finally {
      run.holds?.end();
    }
    if (attempts >= MIN_ATTEMPTS && clock.elapsed() > deadline) {
      const message = `Other writers came first ${attempts} times in a row, so nothing was written`;
      throw new RingletError("conflict", message);
    }
    // Peers abort intents that are held for this long, so a function that slow can win only without them.
    const outlastedIntents: boolean =
      takesIntents && clock.elapsed() - began > REPLICATION_MS.workOverdue + REPLICATION_MS.intentPatience;
    takesIntents = attempts >= OPTIMISTIC_ATTEMPTS && !outlastedIntents;
  }
}

/** Gives nothing, or rejects with `LOST`, if the function must run again. */
async function attempt<Result>(
  run: Run,
  standing: Standing,
  body: (run: Run) => Result | Promise<Result>,
): Promise<{ result: Result } | undefined> {
  let result: Result;
  try {
    result = await body(run);
  } catch (error) {
    await run.end();
    return failIfConsistent(run, run.failure ?? error);
  }
  await run.end();
  if (run.failure !== undefined) return failIfConsistent(run, run.failure);
  return (await conclude(run, standing)) ? { result } : undefined;
}

/** The function may have thrown, or have made a write that was refused, only because it saw half of another transaction. */
async function failIfConsistent(run: Run, error: unknown): Promise<undefined> {
  const isCutShort = run.failure === LOST || (run.failure instanceof RingletError && isTransient(run.failure));
  if (isCutShort || (await isConsistent(run))) throw error;
  return undefined;
}
