import { seededRandom } from "../../src/base/random.js";
import { TABLE_KINDS, type TableKind } from "../../src/chaos/workload.js";
import type { TableRequest } from "../../src/ring/table-request.js";
import { CHANGES } from "./changes.js";
import type { SimOptions } from "./cluster.js";
import { Dice } from "./dice.js";
import { FAULTS } from "./faults.js";
import type { Stage } from "./stage.js";

export type FaultKind = keyof typeof FAULTS | keyof typeof CHANGES;

export const FAULT_KINDS = [...Object.keys(FAULTS), ...Object.keys(CHANGES)] as FaultKind[];

/** All that is fixed before a run begins. */
export interface Scenario extends Pick<SimOptions, "storeLimits" | "haste"> {
  peers: number;
  tables: readonly TableKind[];
  layout: TableRequest;
  /** What a table may be altered to. */
  replicaCounts: readonly number[];
  hintLimitBytes: number | undefined;
  /** Items written before the faults, enough for ranges to split by size. */
  ballast: number;
  /** Without listings there are no indexes either. */
  listingShare: number;
  faults: readonly FaultKind[];
  /** How many times one of the faults strikes. */
  strikes: number;
  durationMs: number;
  /** How many the callers would make if none had to wait. */
  operations: number;
  /** Runs beside the callers, for a test that needs its faults in a certain order. */
  plot?: (stage: Stage) => Promise<void>;
}

const SMALL_STORE = { flushBytes: 1000, sliceItems: 6, segmentItems: 4, zerosAhead: 2048 };

/** Each seed takes a few kinds of fault and leaves out the rest: with all at once, some would always mask others. */
export function drawScenario(seed: number): Scenario {
  const dice = new Dice(seededRandom(~seed));
  const faults = dice.some(FAULT_KINDS, dice.whole(2, 7));
  const purges = dice.chance(0.5);
  // A sloppy write, or a single replica's, may be on one peer alone, and nothing is promised of it if that is given up.
  const losesPeer = faults.includes("remove") || faults.includes("replace");
  const kinds = TABLE_KINDS.filter((kind) => kind !== "sloppy" || !losesPeer);
  // Such a table has dozens of ranges, which makes its seeds cost several times as much.
  const isDynamic = dice.chance(0.06);
  const tables = dice.some(kinds, isDynamic ? 1 : dice.pick([1, 1, 2, 2, 3]));
  const layout: TableRequest = isDynamic
    ? { partitioning: "dynamic", splitSize: "1KiB" }
    : dice.chance(0.15)
      ? { partitioning: "per-peer", ranges: 1 }
      : { partitioning: "fixed", ranges: dice.whole(1, 4) };
  return {
    peers: dice.pick([3, 3, 4, 4, 5, 6]),
    tables,
    layout,
    replicaCounts: losesPeer ? [2, 3, 4, 5] : [1, 2, 3, 4, 5],
    storeLimits: dice.chance(0.5) ? SMALL_STORE : undefined,
    haste: purges ? dice.pick([25, 50]) : 1,
    hintLimitBytes: dice.chance(0.2) ? 0 : undefined,
    ballast: isDynamic && purges ? 40 : 0,
    // A scan mends the cold keys, and could hide a lost one, so most seeds have none.
    listingShare: seed % 3 === 0 ? 0.05 : 0,
    faults,
    strikes: dice.whole(3, 10),
    durationMs: dice.pick(purges ? [1800, 3000] : [200, 600, 2000]),
    operations: 120,
  };
}
