// What follows the data in the background: repair, the mending of damage, indexes, and logs of changes.
import { CHANGES_MS, REPAIR_MS } from "../base/timings.js";
import { formatDuration, formatShare, formatSize } from "../base/units.js";
import type { DamageReport } from "../protocol/damage.js";
import type { IndexStatus, MemberStatus, Status } from "../protocol/status.js";
import { bar, type Child, counted, html, pill, row } from "./elements.js";
import { peerLabel } from "./peers.js";

export function repairText(members: readonly MemberStatus[]): string | undefined {
  const behind = members.filter(({ repair }) => repair?.caughtUp === false).length;
  const hints = members.reduce((sum, { repair }) => sum + (repair?.hints ?? 0), 0);
  const sentences = [
    behind > 0 && `${counted(behind, "peer")} ${behind === 1 ? "has" : "have"} yet to compare copies with the others.`,
    hints > 0 && `${counted(hints, "write")} that a replica missed ${hints === 1 ? "waits" : "wait"} to be delivered.`,
  ];
  return sentences.filter(Boolean).join(" ") || undefined;
}

export function damageView(members: readonly MemberStatus[]): Child[] {
  return members.flatMap((member) => {
    const { damage } = member;
    const isHarmed = damage && damage.lost.length + damage.fileCount + damage.mended > 0;
    return isHarmed ? [damageRow(member, damage)] : [];
  });
}

function damageRow(member: MemberStatus, { lost, mended, waitsFor, fileCount }: DamageReport): HTMLElement {
  const left = lost.reduce((sum, { spans }) => sum + spans, 0);
  const owners = lost.map(({ table }) => (table === undefined ? "internal records" : `“${table}”`));
  const note = [
    left > 0 && `${counted(left, "span")} of keys to mend, in ${owners.join(", ")}.`,
    left > 0 && waitsFor !== undefined && `It waits: ${waitsFor}.`,
    fileCount > 0 && `${counted(fileCount, "damaged file")} since it started.`,
  ];
  const stage = waitsFor === undefined ? pill("mending", "warn") : pill("waiting", "bad");
  return row(member.id, {
    name: [peerLabel(member), left > 0 ? stage : pill("mended", "good")],
    bar: bar(left > 0 ? mended / (mended + left) : 1, left > 0 ? "warn" : "good"),
    figure: `${mended} of ${mended + left} mended`,
    note: [note.filter(Boolean).join(" ")],
  });
}

export function lagView({ indexes, changeLogs = [], members }: Status): Child[] {
  const isWhole = members.every(({ state, items }) => state === "removed" || items !== undefined);
  const logs = changeLogs.map(({ table, keeps, bytes, delayMs }) =>
    row(`log ${table}`, {
      name: [`Changes of ${table}`],
      figure: lagPill(delayMs, CHANGES_MS.maxDelay, isWhole),
      note: [`A log${isWhole ? ` of ${formatSize(bytes)},` : ""} kept for ${keeps}`],
    }),
  );
  return [...indexes.map((index) => indexRow(index, isWhole)), ...logs];
}

function indexRow(index: IndexStatus, isWhole: boolean): HTMLElement {
  const { table, name, field, global, built, progress, entries, backlog, lagMs } = index;
  const note = [
    global ? "A global index" : "A local index",
    isWhole && entries !== undefined && `with ${entries === 1 ? "1 entry" : `${entries.toLocaleString("en")} entries`}`,
    backlog > 0 && `(${counted(backlog, "change")} to deliver)`,
  ];
  return row(`index ${table} ${name ?? field}`, {
    name: [html("span", [html("code", [name ?? field]), ` of ${table}`])],
    bar: !built && bar(progress, "busy"),
    figure: built ? lagPill(lagMs, REPAIR_MS.maxIndexLag, isWhole) : `${formatShare(progress)} built`,
    note: [note.filter(Boolean).join(" ")],
  });
}

/** A peer that does not answer may hold the oldest change, so without it a short lag proves nothing. */
function lagPill(lagMs: number, mostMs: number, isWhole: boolean): HTMLElement {
  if (!isWhole && lagMs <= mostMs) return html("span.pill.quiet", ["lag unknown"]);
  if (lagMs < 1) return pill("up to date", "good");
  return pill(`${formatDuration(Math.round(lagMs))} behind`, lagMs > mostMs ? "warn" : "good");
}
