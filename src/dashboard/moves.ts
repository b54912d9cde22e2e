import { formatDuration, formatSize } from "../base/units.js";
import type { Hold, RebalanceProgress } from "../protocol/rebalance-reports.js";
import { bar, type Child, counted, html, pill, row } from "./elements.js";
import { peerLabel } from "./peers.js";

const HOLDS: Record<Hold, string> = {
  paused: 'Further moves wait for "ringlet rebalance resume".',
  manual: 'Further moves wait for "ringlet rebalance apply".',
  "member-down": "Further moves wait until every member is up.",
};

export function movesView(progress: RebalanceProgress): Child[] {
  const rows = progress.peers.filter(({ ranges }) => ranges > 0).map(gainerRow);
  return [html("p.quiet", [summary(progress)]), rows.length > 0 && html("ul.rows", rows)];
}

function summary({ settled, paused, moving, dropping, waitsFor, limit, outcome }: RebalanceProgress): string {
  const moved = outcome && `${formatSize(outcome.bytes)} in ${formatDuration(outcome.durationMs)}`;
  const sentences = [
    moving > 0 ? `${counted(moving, "range")} ${paused ? "paused" : "moving"}.` : "Nothing is moving.",
    dropping > 0 && `${counted(dropping, "range")} to be dropped by former replicas.`,
    waitsFor && HOLDS[waitsFor],
    moving > 0 && limit > 0 && `Each peer copies at most ${formatSize(limit)}/s.`,
    settled && outcome?.bytes && `The last rebalance moved ${moved}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function gainerRow(peer: RebalanceProgress["peers"][number]): HTMLElement {
  const { ranges, doneBytes, totalBytes, report } = peer;
  return row(peer.id, {
    name: [peerLabel(peer), `gains ${counted(ranges, "range")}`, report?.stuck && pill("stuck", "bad")],
    bar: bar(totalBytes > 0 ? doneBytes / totalBytes : 0, "busy"),
    figure: `${formatSize(doneBytes)} of ${formatSize(totalBytes)}`,
  });
}
