import { formatDuration, formatSize } from "../base/units.js";
import type { Hold, RebalanceOutcome, RebalancePlan, RebalanceProgress } from "../protocol/rebalance-reports.js";
import { bar } from "./progress.js";
import { byAddress, counted, percent, print, printTable, shortId } from "./terminal.js";

export const HOLDS: Record<Hold, string> = {
  paused: 'Rebalancing is paused: "ringlet rebalance resume" carries on.',
  manual: 'In manual mode, moves wait for you: see "ringlet rebalance plan", then "ringlet rebalance apply".',
  "member-down": 'Moves that only even things out wait while a member is down: see "ringlet status".',
};

export function showPlan(plan: RebalancePlan): void {
  const { epoch, due, moving, ranges, splits, bytes, items, expectedMs, imbalance, peers, relieves } = plan;
  const change = (share: { now: number; after: number } | undefined): string =>
    share ? `${percent(share.now)} -> ${percent(share.after)}` : "-";
  printTable([
    ["PEER", "ADDRESS", "STATE", "DATA", "LOAD", "GAINS", "LOSES"],
    ...byAddress(peers).map(({ id, address, state, data, load, gainsBytes, losesBytes }) => [
      ...[shortId(id), address, state, change(data), change(load)],
      ...[gainsBytes, losesBytes].map(formatSize),
    ]),
  ]);
  print("");
  if (moving > 0) print(`Moving already, and counted as done: ${counted(moving, "range")}.`);
  if (!due) {
    print(`Nothing ${moving > 0 ? "more " : ""}to move at epoch ${epoch}.`);
    return;
  }
  const busiest = (when: "now" | "after"): string => percent(Math.max(...peers.map(({ load }) => load?.[when] ?? 0)));
  const relief = `a hot spot is relieved: the busiest peer goes from ${busiest("now")} to ${busiest("after")} of the load`;
  const first = splits > 0 ? `, after ${counted(splits, "split")}` : "";
  printTable([
    ["Benefit", relieves ? relief : balance(imbalance.now, imbalance.after)],
    ["Cost", `${counted(ranges, "range")} to move${first}: ${amount(bytes, items)}`],
    ["Time", `about ${formatDuration(Math.ceil(expectedMs))}`],
  ]);
}

export function progressLines({ moving, dropping, peers }: RebalanceProgress): string[] {
  const copying = byAddress(peers).filter(({ ranges, totalBytes }) => ranges > 0 || totalBytes > 0);
  const bars = copying.map(({ address, ranges, doneBytes, totalBytes }) => {
    const copied = `${formatSize(doneBytes)} of ${formatSize(totalBytes)}`;
    return `  ${address} ${bar(doneBytes, totalBytes)}  ${copied}, ${counted(ranges, "range")} to go`;
  });
  const troubles = peers.flatMap(({ address, state, report }) => {
    if (report) return report.lastError ? `  ! ${address}: ${report.lastError}` : [];
    return state === "removed" ? [] : `  ! ${address} does not answer`;
  });
  return [`${counted(moving, "range")} moving, ${dropping} to be dropped by former replicas`, ...bars, ...troubles];
}

export function settingsLine({ mode, paused, limit }: RebalanceProgress): string {
  const rate = limit > 0 ? `at most ${formatSize(limit)}/s a peer` : "with no limit";
  return `Rebalancing is ${mode === "auto" ? "automatic" : "manual"}${paused ? " and paused" : ""}, ${rate}.`;
}

export function showOutcome({ durationMs, bytes, items, imbalance, p99Ms }: RebalanceOutcome): void {
  const p99 = (ms: number | undefined): string => (ms === undefined ? "no requests" : `${ms.toFixed(1)} ms`);
  printTable([
    ["Moved", `${amount(bytes, items)}, in ${formatDuration(Math.ceil(durationMs))}`],
    ["Balance", balance(imbalance.before, imbalance.after)],
    ["Request p99", `${p99(p99Ms.before)} before, ${p99(p99Ms.during)} during`],
  ]);
}

export function amount(bytes: number, items: number): string {
  return `${formatSize(Math.round(bytes))}, ${counted(Math.round(items), "item")}`;
}

function balance(before: number, after: number): string {
  return `the fullest peer goes from ${before.toFixed(2)}x to ${after.toFixed(2)}x its fair share`;
}
