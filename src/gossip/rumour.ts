import { type Liveness, MAX_ACCUSERS, type Rumour } from "../protocol/gossip.js";

export function withLiveness({ id, incarnation, address, release }: Rumour, liveness: Liveness): Rumour {
  return { id, incarnation, liveness, address, release };
}

export function accusedBy(rumour: Rumour, accusers: readonly string[]): Rumour {
  const all = [...new Set([...(rumour.accusers ?? []), ...accusers])].slice(0, MAX_ACCUSERS);
  const unchanged = rumour.liveness === "suspect" && all.length === rumour.accusers?.length;
  return unchanged ? rumour : { ...rumour, liveness: "suspect", accusers: all };
}

/**
 * What to believe of another peer after hearing of it from `teller`: `held` itself, if that was no news.
 *
 * Hearsay never kills. When a partition heals, each side is full of rumours that the other is dead, so a peer is
 * dead here only once a suspicion has run out here.
 */
export function believe(held: Rumour, heard: Rumour, teller: string): Rumour {
  if (heard.incarnation < held.incarnation) return held;
  if (heard.incarnation > held.incarnation) {
    return heard.liveness === "dead" ? withLiveness(heard, held.liveness === "dead" ? "dead" : "alive") : heard;
  }
  if (held.liveness === "dead" || heard.liveness === "alive") return held;
  if (heard.liveness === "suspect") return accusedBy(held, heard.accusers ?? []);
  return held.liveness === "suspect" ? accusedBy(held, [teller]) : held;
}

/**
 * What a peer says of itself after hearing of itself: `self`, if there is nothing to refute. A restarted peer learns
 * its old incarnation this way, so it needs neither a disk nor a clock to outbid it.
 */
export function refute(self: Rumour, heard: Rumour): Rumour {
  if (heard.incarnation < self.incarnation) return self;
  const accurate = heard.liveness === "alive" && heard.address === self.address && heard.release === self.release;
  return accurate && heard.incarnation === self.incarnation ? self : { ...self, incarnation: heard.incarnation + 1 };
}
