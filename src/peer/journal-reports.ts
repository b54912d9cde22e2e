import { BackgroundTask } from "../base/background-task.js";
import { WITNESS_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { journalPointCall } from "../protocol/gossip.js";
import { type PeerId, presentMembers } from "../ring/cluster-map.js";
import type { JournalPoint } from "../transport/handlers.js";
import type { Link } from "../transport/link.js";
import type { Links } from "../transport/links.js";
import { isBeyond } from "./boots.js";
import type { Clearance } from "./clearance.js";

/** In a larger cluster they take turns, so that the cost to each peer stays the same. */
const WITNESSES_PER_REPORT = 4;

/** Tells the other members how far this peer's journal is synced, soon after it moves. An idle peer sends nothing. */
export function keepWitnessesTold(parts: Parts, gossip: Links, clearance: Clearance): void {
  const { maps, links, store } = parts;
  /** A report on a link that has closed may never have arrived, or its witness may have restarted and forgotten it. */
  const told = new Map<PeerId, { readonly link: Link; readonly point: JournalPoint; readonly turn: number }>();
  let turn = 0;
  const report = async (): Promise<void> => {
    const point = await clearance.pointToReport(parts.self);
    const due = presentMembers(maps.current).flatMap(({ id }) => {
      const link = links.linkTo(id) ?? gossip.linkTo(id);
      const last = told.get(id);
      const isNews = !last?.link.open || isBeyond(point, last.point);
      return link && isNews && clearance.mayReportTo(link) ? { link, turn: last?.turn ?? 0 } : [];
    });
    for (const { link } of due.sort((a, b) => a.turn - b.turn).slice(0, WITNESSES_PER_REPORT)) {
      link.tell(journalPointCall, point);
      told.set(link.peer, { link, point, turn: ++turn });
    }
    for (const peer of maps.current.removed) told.delete(peer);
    if (due.length > WITNESSES_PER_REPORT) wake();
  };
  const task = new BackgroundTask(parts, "report this peer's progress", report);
  const wake = (): void => task.wake(WITNESS_MS.report);
  store.onJournalSynced = wake;
  store.damage.onLoss(wake);
  for (const channel of [links, gossip]) channel.onEvent(({ type }) => type !== "refused" && wake());
  task.wake();
}
