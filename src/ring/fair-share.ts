// What each peer should hold of a table, in copies of the whole: the targets sum to the length of a list.

interface Zoned {
  readonly zone: number;
}

interface Claim extends Zoned {
  readonly weight: number;
  /** What it holds, if that may not change. */
  readonly pinned?: number;
}

interface Vessel {
  readonly weight: number;
  most: number;
  level: number;
}

/** The fewest copies of a range that one zone must be allowed, for a list of this length to exist. */
export function copiesPerZone(hosts: readonly Zoned[], length: number): number {
  const zones = byZone(hosts);
  let copies = 1;
  while (zones.reduce((sum, zone) => sum + Math.min(copies, zone.length), 0) < length) copies++;
  return copies;
}

/** Shares by weight, as far as a peer can hold only one copy and a zone only `perZone`. */
export function fairShares(claims: readonly Claim[], length: number, perZone: number): number[] {
  const vessels = claims.map(({ weight, zone, pinned }) => ({ weight, zone, pinned, most: 1, level: pinned ?? 0 }));
  const fill = (group: typeof vessels, total: number): Vessel[] => {
    const open = group.filter(({ pinned }) => pinned === undefined);
    pour(
      open,
      group.reduce((left, { pinned = 0 }) => left - pinned, total),
    );
    return open;
  };
  for (const zone of byZone(vessels)) {
    if (zone.length > perZone) for (const vessel of fill(zone, perZone)) vessel.most = vessel.level;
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

function byZone<T extends Zoned>(items: readonly T[]): T[][] {
  const zones = new Map<number, T[]>();
  for (const item of items) zones.set(item.zone, [...(zones.get(item.zone) ?? []), item]);
  return [...zones.values()];
}
