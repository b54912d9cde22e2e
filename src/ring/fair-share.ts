// What each peer should hold of a table, in copies of the whole: the targets sum to the length of a list.

import { type CopyLimits, type Domains, groupedBy } from "./failure-domains.js";

interface Claim extends Domains {
  readonly weight: number;
  /** What it holds, if that may not change. */
  readonly pinned?: number;
}

interface Vessel {
  readonly weight: number;
  most: number;
  level: number;
}

/** Shares by weight, as far as a peer can hold only one copy, and a host and a zone only their limits. */
export function fairShares(claims: readonly Claim[], length: number, limits: CopyLimits): number[] {
  const vessels = claims.map((claim) => ({ ...claim, most: 1, level: claim.pinned ?? 0 }));
  const fill = (group: typeof vessels, total: number): Vessel[] => {
    const open = group.filter(({ pinned }) => pinned === undefined);
    pour(
      open,
      group.reduce((left, { pinned = 0 }) => left - pinned, total),
    );
    return open;
  };
  for (const domain of ["host", "zone"] as const) {
    for (const group of groupedBy(domain, vessels)) {
      if (group.length > limits[domain]) for (const vessel of fill(group, limits[domain])) vessel.most = vessel.level;
    }
  }
  fill(vessels, length);
  return vessels.map(({ level }) => level);
}

/** Divides by weight. Those that brim first go first, so that what they cannot take passes to the rest. */
function pour(vessels: readonly Vessel[], total: number): void {
  let left = Math.max(0, total);
  let weight = vessels.reduce((sum, vessel) => sum + vessel.weight, 0);
  for (const vessel of vessels.toSorted((a, b) => a.most / a.weight - b.most / b.weight)) {
    vessel.level = Math.min(vessel.most, (left * vessel.weight) / weight);
    left -= vessel.level;
    weight -= vessel.weight;
  }
}
