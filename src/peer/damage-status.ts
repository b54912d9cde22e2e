import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import { type DamageReport, describeLost } from "../protocol/damage.js";
import type { Report } from "../protocol/status.js";

type Damaged = Pick<Report, "damage">;

/** A ruined file fails block by block, and each failure changes the count of spans. */
const LOG_EVERY_MS = 1000;

/** Why a peer's damage rules out `healthy`. */
export function damageProblems(address: string, { damage }: Damaged): string[] {
  if (!damage) return [];
  const { noVote, lost, waitsFor } = damage;
  const outlook = waitsFor === undefined ? ", and is mending it" : `. Mending waits: ${waitsFor}`;
  return [
    ...(noVote === undefined ? [] : [`${address} casts no vote: ${noVote}`]),
    ...(lost.length === 0 ? [] : [`${address} has lost its copy of ${describeLost(lost)}${outlook}`]),
  ];
}

/** Damage that is mended is no problem any more, but the disk that did it may be. */
export function damageNotices(address: string, { damage }: Damaged): string[] {
  const { files = [], fileCount = 0, mended = 0 } = damage ?? {};
  const latest = files.at(-1);
  const deeds = [
    ...(fileCount > 0 ? [`found ${fileCount} damaged ${fileCount === 1 ? "file" : "files"}`] : []),
    ...(mended > 0 ? [`mended ${mended} lost ${mended === 1 ? "span" : "spans"}`] : []),
  ];
  if (deeds.length === 0) return [];
  const detail = latest
    ? `: check its disk. ${fileCount > 1 ? "The latest: " : ""}${latest.path} ${latest.problem}`
    : "";
  return [`Since it started, ${address} has ${deeds.join(" and ")}${detail}`];
}

/** The store logs each damaged file, but knows neither the tables nor what mending waits for. */
export function logLosses(parts: Parts, report: () => DamageReport): void {
  const { store, log } = parts;
  let logged: string[] = [];
  const task: BackgroundTask = new BackgroundTask(parts, "log this peer's losses", async () => {
    const damage = report();
    const problems = damageProblems("This peer", { damage });
    for (const problem of problems.filter((problem) => !logged.includes(problem))) log.warn({}, problem);
    logged = problems;
    if (problems.length > 0) task.wake(LOG_EVERY_MS);
  });
  const wake = (): void => task.wake(logged.length > 0 ? LOG_EVERY_MS : 0);
  store.damage.onLoss(wake);
  if (store.damage.lost.length > 0) wake();
}
