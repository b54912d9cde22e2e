import { statusCall } from "../protocol/status.js";
import { checkFeature, type Feature, hasFeature } from "../ring/features.js";
import type { Session } from "./session/session.js";

/** Refuses a feature that some member cannot run yet, and names the peers to upgrade. */
export async function requireFeature(session: Session, feature: Feature): Promise<void> {
  if (hasFeature(session.map, feature)) return;
  const status = await session.ask(statusCall, undefined);
  // A peer of release 0.1.0 knows nobody's level, so its answer shows only that it is behind itself.
  const known = status.members.filter(({ id }) => status.level !== undefined || id === status.self.id);
  checkFeature(status, feature, known);
}
