// The course of a run: rounds of overlapping faults, with stretches of quiet between some of them.
import { CHANGES, tickEpoch } from "./changes.js";
import { DAMAGES } from "./damage.js";
import { FAULTS } from "./faults.js";
import type { FaultKind } from "./scenario.js";
import type { Stage } from "./stage.js";

const STRIKES = { ...FAULTS, ...CHANGES, ...DAMAGES };
/** A cluster that answers nothing would otherwise keep a long seed going for ever. */
const MOST_ROUNDS = 150;

/** Runs one round, and more while the callers have made fewer operations than the scenario asks for. */
export async function playRounds(stage: Stage, operationsMade: () => number) {
  const { dice, scenario } = stage;
  const quiets = [...scenario.quietsMs];
  for (let round = 1; ; round++) {
    await playRound(stage);
    const progress = scenario.leastOperations > 0 ? operationsMade() / scenario.leastOperations : 1;
    if (progress >= 1 && quiets.length === 0) return;
    if (round === MOST_ROUNDS) throw `Only ${operationsMade()} operations were made in ${round} rounds`;
    // Faults that never let up would leave most moves, purges and hand-overs unfinished.
    if (dice.chance(0.3)) {
      stage.liftFaults();
      await stage.rest(dice.scale(0.1, 1) * scenario.durationMs);
    }
    if (quiets.length > 0 && dice.chance(progress)) await keepQuiet(stage, quiets.pop() as number);
  }
}

/** Each round takes a few kinds of fault and leaves out the rest: with all at once, some would always mask others. */
async function playRound(stage: Stage) {
  const { dice, scenario } = stage;
  const kinds = dice.some(scenario.faults, dice.whole(...scenario.kindsPerRound));
  stage.watch.count("run: rounds");
  for (let left = scenario.strikes, atMs = 0; left > 0; left--) {
    // Some come on the heels of the last, to catch a move or a takeover halfway.
    atMs = dice.chance(0.35) ? atMs + dice.scale(0.5, 50) : dice.random() * scenario.durationMs * 0.9;
    stage.clock.after(atMs, () => strike(stage, dice.pick(kinds)));
  }
  for (let left = scenario.idleEpochs; left > 0; left--) {
    stage.clock.after(dice.random() * scenario.durationMs, () => tickEpoch(stage));
  }
  await stage.rest(scenario.durationMs);
}

/** The callers pause, so that timers of a minute and more run out at little cost. Sometimes the faults last it out. */
async function keepQuiet(stage: Stage, quietMs: number) {
  const paused = stage.dice.chance(0.3) ? [stage.callersClock, stage.faultsClock] : [stage.callersClock];
  stage.watch.count(paused.length > 1 ? "run: quiet stretches under faults" : "run: quiet stretches");
  stage.watch.note(`quiet for ${quietMs} ms`);
  for (const clock of paused) clock.freeze();
  await stage.rest(quietMs);
  for (const clock of paused) clock.thaw();
}

function strike(stage: Stage, kind: FaultKind) {
  if (stage.isHealing) return;
  const what = STRIKES[kind](stage);
  if (what === undefined) return;
  stage.watch.count(`fault: ${kind}`);
  stage.watch.note(`${kind}: ${what}`);
}
