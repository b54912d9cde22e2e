// What each peer should hold of a table, by weighted max-min fairness. The unit is one copy of the whole table, so the
// shares sum to the number of replicas.
import { type CopyLimits, type Domains, groupedBy } from "./failure-domains.js";

interface Claim extends Domains {
  readonly weight: number;
  /** What it holds, if that may not change. */
  readonly pinned?: number;
}

interface Share {
  readonly weight: number;
  most: number;
  amount: number;
}

/** Shares by weight, as far as a peer can hold only one copy, and a host and a zone only their limits. */
export function fairShares(claims: readonly Claim[], length: number, limits: CopyLimits): number[] {
  const shares = claims.map((claim) => ({ ...claim, most: 1, amount: claim.pinned ?? 0 }));
  const fill = (group: typeof shares, total: number): Share[] => {
    const open = group.filter(({ pinned }) => pinned === undefined);
    const left = group.reduce((rest, { pinned = 0 }) => rest - pinned, total);
    divide(open, left);
    return open;
  };
  for (const domain of ["host", "zone"] as const) {
    for (const group of groupedBy(domain, shares)) {
      if (group.length > limits[domain]) for (const share of fill(group, limits[domain])) share.most = share.amount;
    }
  }
  fill(shares, length);
  return shares.map(({ amount }) => amount);
}

/** Divides by weight. Those that fill soonest go first, so that what they cannot take passes to the rest. */
function divide(shares: readonly Share[], total: number): void {
  let left = Math.max(0, total);
  let weight = shares.reduce((sum, share) => sum + share.weight, 0);
  for (const share of shares.toSorted((a, b) => a.most / a.weight - b.most / b.weight)) {
    share.amount = Math.min(share.most, (left * share.weight) / weight);
    left -= share.amount;
    weight -= share.weight;
  }
}
