// A restore over tables that hold other items. However it ends, the tables are all the old or all the new.
import { hasCode, isTransient, RingletError, toRingletError } from "../../src/base/errors.js";
import { WORKLOAD_TABLES } from "../../src/tools/chaos/tables.js";
import { restore } from "../../src/tools/transfer/restore.js";
import { type Backup, readTables } from "./backups.js";
import { FAULTS } from "./faults.js";
import { insist, untilHealthy } from "./recovery.js";
import { SimProcess } from "./scheduler.js";
import type { Stage } from "./stage.js";

const CUT_SHORT = new RingletError("invalid", "The file could not be read");
const FAULTS_IN_RESTORE = ["crash", "crash all", "partition", "full disk", "disk errors", "reset", "freeze"] as const;
const WITHIN_MS = 60_000;

type Trouble = "input fails" | "restorer dies" | "faults" | "none";

/** If the faults let no backup through, it takes one. */
export async function restoreOver(stage: Stage, taken: Backup | undefined) {
  const { dice, watch, scenario } = stage;
  const backup = taken ?? (await contentsNow(stage));
  for (const table of scenario.tables) {
    const { sort } = WORKLOAD_TABLES[table];
    await stage.admin.table(table).put(sort ? ["later", sort === "number" ? 1 : "a"] : "later", "not in the backup");
  }
  let old = await contentsNow(stage);
  for (const trouble of [dice.pick<Trouble>(["input fails", "restorer dies", "faults", "faults"]), "none"] as const) {
    const report = await attempt(stage, backup, trouble);
    watch.count(`restore: ${trouble === "none" ? "undisturbed" : trouble}, ${report}`);
    stage.liftFaults();
    await untilHealthy(stage);
    const now = await contentsNow(stage);
    const fromOld = difference(now, old);
    const fromBackup = difference(now, backup) ?? invention(now, backup);
    const problem = { restored: fromBackup, unchanged: fromOld, unknown: fromOld && fromBackup }[report];
    if (problem) watch.fail(`A restore ended as "${report}" (${trouble}), and ${problem}`);
    if (trouble === "none" && report !== "restored") watch.fail("A restore failed in a healthy cluster");
    old = now;
  }
}

async function attempt(stage: Stage, { lines }: Backup, trouble: Trouble) {
  const { sim, dice } = stage;
  const process = new SimProcess(sim.scheduler, "restorer");
  const db = await sim.connect(process.name, stage.peers, trouble === "none" ? {} : { timeout: "1s" }, process);
  const died = new Promise<"unknown">((resolve) => process.onKill(() => resolve("unknown")));
  const strike = () => (trouble === "faults" ? FAULTS[dice.pick(FAULTS_IN_RESTORE)](stage) : process.kill());
  const breaksAt = trouble === "none" ? -1 : dice.pick([dice.whole(1, lines.length), lines.length]);
  let timer: { cancel(): void } | undefined;
  async function* input() {
    for (const [at, line] of lines.entries()) {
      // A strike after the last line falls on the swap.
      const breaks = at + 1 === breaksAt;
      if (breaks && trouble === "input fails") throw CUT_SHORT;
      if (breaks) timer ??= stage.clock.after(dice.scale(0.5, 100), strike);
      yield Buffer.from(`${line}\n`);
    }
  }
  const ended = restore(db, input(), { approve() {}, onProgress() {} }).then(
    () => "restored" as const,
    (error) => {
      stage.watch.note(`the restore failed: ${error.message}`);
      if (!isTransient(toRingletError(error)) && !error.message.includes(CUT_SHORT.message)) throw error;
      return hasCode(error, "outcome-unknown") ? "unknown" : "unchanged";
    },
  );
  const report = await Promise.race([ended, died]);
  timer?.cancel();
  process.kill();
  return report;
}

async function contentsNow(stage: Stage) {
  let backup: Backup | undefined;
  await insist(stage, WITHIN_MS, "backed up", async () => {
    try {
      backup = await readTables(stage.admin);
      return [];
    } catch (error) {
      return [String(error)];
    }
  });
  return backup as Backup;
}

/** An item that expires may be gone at any time, so only the others must be in both. */
function difference(found: Backup, expected: Backup) {
  const [has, needs] = [found, expected].map((backup) => new Set([...backup.definitions, ...valuesOf(backup, false)]));
  const missing = [...needs].find((fact) => !has.has(fact));
  const extra = [...has].find((fact) => !needs.has(fact));
  return missing ? `this is missing: ${missing}` : extra && `this should not be there: ${extra}`;
}

function invention(found: Backup, source: Backup) {
  const known = new Set(valuesOf(source, true));
  const extra = valuesOf(found, true).find((value) => !known.has(value));
  return extra && `this should not be there: ${extra}`;
}

function valuesOf({ items }: Backup, expiring: boolean): string[] {
  return items.flatMap(({ place, contents }) =>
    contents.filter((each) => "expiresAt" in each === expiring).map((each) => `${place} ${JSON.stringify(each)}`),
  );
}
