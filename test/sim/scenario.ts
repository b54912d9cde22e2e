import { seededRandom } from "../../src/base/random.js";
import type { ChangesRequest } from "../../src/ring/change-options.js";
import type { TableRequest } from "../../src/ring/table-request.js";
import { TABLE_KINDS, type TableKind } from "../../src/tools/chaos/tables.js";
import { CHANGES } from "./changes.js";
import type { SimOptions } from "./cluster.js";
import { allowsDamage, DAMAGES } from "./damage.js";
import { Dice } from "./dice.js";
import { FAULTS, JUMPS_MS } from "./faults.js";
import type { Stage } from "./stage.js";

export type FaultKind = keyof typeof FAULTS | keyof typeof CHANGES | keyof typeof DAMAGES;

export const FAULT_KINDS = [...Object.keys(FAULTS), ...Object.keys(CHANGES)] as FaultKind[];

/** All that is fixed before a run begins. */
export interface Scenario extends Pick<SimOptions, "storeLimits" | "haste"> {
  peers: number;
  /** The peers are dealt round this many. */
  hosts: number;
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
  /** The least and the most of those kinds that one round uses. */
  kindsPerRound: readonly [number, number];
  /** How many times in a round one of its faults strikes. */
  strikes: number;
  /** How many maps in a round change no range. */
  idleEpochs: number;
  /** Of one round. */
  durationMs: number;
  /** How many the callers would make in a round if none had to wait. */
  operations: number;
  /** Rounds follow one another until this many are made. */
  leastOperations: number;
  /** The stretches without calls that may come between rounds. */
  quietsMs: readonly number[];
  /** On each client, besides the one that writes cold keys. */
  callers: number;
  /** The callers wake on multiples of this, and so share frames, rounds and syncs. */
  grainMs: number;
  /** How far the first peers' clocks are off from the start. */
  skewsMs: readonly number[];
  /** The run ends with several peers destroyed at once, and `recover`. */
  disaster: boolean;
  /** Backups are taken among the faults, and one is restored at the end. */
  backups: boolean;
  /** Each client also watches keys, unless a disaster may take them back in time. */
  watchers: boolean;
  /** Each client also contends for a lock, unless a disaster may lose it. */
  lockers: boolean;
  /** Each client also runs transactions, on tables of their own, and further clients die in mid-commit. */
  transactions: boolean;
  /** Further callers use the DynamoDB API through each client, on a table of their own, and lose replies. */
  dynamodb: boolean;
  /** A further caller has tokens that are limited to its table, and are replaced by reloads. */
  tokens: boolean;
  /** The strong tables have logs with these options, and consumers that resume by cursor. */
  changes: ChangesRequest | undefined;
  /** Runs beside the callers, for a test that needs its faults in a certain order. */
  plot?: (stage: Stage) => Promise<void>;
}

export const SMALL_STORE = {
  flushBytes: 1000,
  cacheBytes: 1000,
  blockBytes: 256,
  partitionBytes: 8000,
  sliceBytes: 2048,
  sliceItems: 6,
  leafItems: 4,
  zerosAhead: 2048,
};

/** One seed in this many is long. */
export const LONG_EVERY = 8;
/** Past a suspicion and a repair; a receipt and a purge; an idempotency key and a lazy purge. */
const QUIETS_MS = [15_000, 15_000, 65_000, 65_000, 310_000];

/** A crowd of callers fills batches, and so costs half as much for each operation. A few meet more faults for each. */
const SPARSE = { callers: 2, grainMs: 1, operations: 3000, leastOperations: 10_000 };
const BUSY = { callers: 6, grainMs: 5, operations: 8000, leastOperations: 20_000 };
const CROWDED = { callers: 16, grainMs: 20, operations: 16_000, leastOperations: 60_000 };

/** A long seed's items would fill hundreds of the smallest partitions, and listing those would take most of its time. */
const ROOMIER_STORE = { ...SMALL_STORE, flushBytes: 16_000, partitionBytes: 64_000, sliceBytes: 8192, leafItems: 16 };

export function drawScenario(seed: number): Scenario {
  const scenario = withDamage(drawSound(seed), seed);
  return scenario.leastOperations > 0 && scenario.storeLimits ? { ...scenario, storeLimits: ROOMIER_STORE } : scenario;
}

/** These seeds make the most operations for their time. */
export function isCrowdedWithTransactions(seed: number) {
  const { callers, transactions } = drawScenario(seed);
  return transactions && callers === CROWDED.callers;
}

/** Most seeds that can take damage get some, in a store small enough to have files. */
function withDamage(scenario: Scenario, seed: number): Scenario {
  const dice = new Dice(seededRandom(seed ^ 0xda3a6e));
  const faults = [...scenario.faults, ...dice.some(Object.keys(DAMAGES) as FaultKind[], dice.whole(2, 5))];
  const kindsPerRound =
    scenario.leastOperations > 0 ? scenario.kindsPerRound : ([faults.length, faults.length] as const);
  const replicaCounts = scenario.replicaCounts.filter((count) => count > 1);
  const damaged = { ...scenario, faults, kindsPerRound, replicaCounts, storeLimits: SMALL_STORE };
  return allowsDamage(damaged) && dice.chance(0.7) ? damaged : scenario;
}

/** A third of the seeds have logs, but none that begins halfway through an upgrade. A brief log is trimmed as it is read. */
function drawLog(seed: number): ChangesRequest | undefined {
  const dice = new Dice(seededRandom(seed ^ 0xc4a9e5));
  if (seed % 5 === 1 || !dice.chance(0.4)) return undefined;
  return { changes: dice.pick(["1s", "3s", "3650d", "3650d"]), changeShards: dice.pick([1, 1, 2, 3]) };
}

function drawSound(seed: number): Scenario {
  const isLong = seed % LONG_EVERY === 0;
  const dice = new Dice(seededRandom(~seed));
  const faults = dice.some(FAULT_KINDS, isLong ? dice.whole(6, 16) : dice.whole(2, 7));
  const purges = dice.chance(isLong ? 0.25 : 0.5);
  // A sloppy write, or a single replica's, may be on one peer alone, and nothing is promised of it if that is given up.
  const disaster = dice.chance(0.2);
  const losesPeer = disaster || faults.includes("remove") || faults.includes("replace");
  const kinds = TABLE_KINDS.filter((kind) => kind !== "sloppy" || !losesPeer);
  // Such a table has dozens of ranges, which makes its seeds cost several times as much.
  const isDynamic = dice.chance(0.06);
  const tables = dice.some(kinds, isDynamic ? 1 : dice.pick([1, 1, 2, 2, 3]));
  const layout: TableRequest = isDynamic
    ? { partitioning: "dynamic", splitSize: "1KiB" }
    : dice.chance(0.15)
      ? { partitioning: "per-peer", ranges: 1 }
      : { partitioning: "fixed", ranges: dice.whole(1, 4) };
  const skew = () => dice.pick(JUMPS_MS.slice(1)) * dice.pick([1, -1]);
  const short: Scenario = {
    peers: dice.pick([3, 3, 4, 4, 5, 6]),
    hosts: dice.pick([2, 3, 26, 26, 26]),
    tables,
    layout,
    replicaCounts: losesPeer ? [2, 3, 4, 5] : [1, 2, 3, 4, 5],
    storeLimits: dice.chance(0.5) || faults.includes("slow reads") ? SMALL_STORE : undefined,
    haste: purges ? dice.pick([25, 50]) : 1,
    hintLimitBytes: dice.chance(0.2) ? 0 : undefined,
    ballast: isDynamic && purges ? 40 : 0,
    // A scan mends the cold keys, and could hide a lost one, so most seeds have none.
    listingShare: seed % 3 === 0 ? 0.05 : 0,
    faults,
    kindsPerRound: [faults.length, faults.length],
    strikes: dice.whole(3, 10),
    durationMs: dice.pick(purges ? [1800, 3000] : [200, 600, 2000]),
    operations: 120,
    leastOperations: 0,
    quietsMs: [],
    disaster,
    // A backup is a scan too.
    backups: dice.chance(0.2),
    // A watcher mends its key, and could hide a fault of repair.
    watchers: seed % 5 < 2,
    lockers: seed % 7 >= 5,
    // A seed that begins halfway through an upgrade could make none. Half of the long seeds have them.
    transactions: seed % 5 !== 1 && (isLong ? seed % (2 * LONG_EVERY) === 0 : seed % 7 < 2),
    dynamodb: seed % 5 !== 1 && seed % 7 === 3,
    tokens: seed % 5 !== 1 && seed % 7 === 4 && !isLong,
    changes: drawLog(seed),
    idleEpochs: dice.pick([0, 3, 8]),
    callers: 2,
    grainMs: 0,
    skewsMs: Array.from({ length: dice.pick([0, 1, 1, 1, 2]) }, skew),
  };
  if (!isLong) return short;
  // A scan asks every range, and all the callers of a sloppy table share one set.
  const isCostly = layout.partitioning !== "fixed" || short.listingShare > 0 || tables.join() === "sloppy";
  return {
    ...short,
    ...dice.pick(isCostly ? [SPARSE] : [SPARSE, BUSY, CROWDED, CROWDED]),
    kindsPerRound: [2, 5],
    durationMs: dice.pick([1000, 2000, 3000]),
    // Hasty timers have run out many times over without it.
    quietsMs: purges ? [] : [dice.pick(QUIETS_MS)],
  };
}
