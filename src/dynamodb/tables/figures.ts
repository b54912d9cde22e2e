import { DYNAMODB_MS } from "../../base/timings.js";
import type { Session } from "../../client/session/session.js";
import { type Status, statusCall } from "../../protocol/status.js";

export type Figures = Pick<Status, "tables" | "indexes">;

const latest = new WeakMap<Session, { readonly askedAt: number; readonly figures: Promise<Figures | undefined> }>();

/** The counts and sizes of tables. They come from every peer, and waiters poll DescribeTable, so they are shared a while. */
export function figuresOf(session: Session): Promise<Figures | undefined> {
  const now = session.clock.elapsed();
  const held = latest.get(session);
  if (held && now - held.askedAt < DYNAMODB_MS.keepFigures) return held.figures;
  const figures = session.view(statusCall).catch(() => held?.figures);
  latest.set(session, { askedAt: now, figures });
  return figures;
}
