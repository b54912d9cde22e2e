import { type Random, randomBelow } from "../../base/random.js";
import type { ListedItem } from "../../client/items.js";
import type { Table } from "../../client/table.js";
import { answerOf, conditionOn, union } from "./documents.js";
import type { Operation } from "./history.js";
import type { Answer, Caller, Recorder } from "./recorder.js";
import { indexesOf, type TableKind, WORKLOAD_INDEXES } from "./tables.js";
import type { Target, Targets, Use } from "./targets.js";

type Search = Pick<Operation, "listing" | "field">;
type Items = ListedItem<unknown>[];

/** A listing, and the items that it must show if they exist. */
interface Plan {
  readonly covered: readonly Target[];
  run(table: Table): Promise<Items>;
}

const UNINDEXED: readonly Use[] = ["counter", "quota", "cart"];

/** Records a listing as a read of each item that it covers, listed or not. Each resolves with its error, if any. */
export class ListingCalls {
  constructor(
    private readonly recorder: Recorder,
    private readonly targets: Targets,
    private readonly random: Random,
  ) {}

  /** A scan or a find. */
  any(caller: Caller, table: TableKind): Promise<unknown> {
    const finds = indexesOf(caller.db)
      .filter((index) => index.table === table)
      .map((index): Search => ({ listing: "global" in index ? "global find" : "local find", field: index.field }));
    return this.list(caller, table, finds[randomBelow(this.random, finds.length + 1)] ?? { listing: "scan" });
  }

  async list(caller: Caller, table: TableKind, search: Search): Promise<unknown> {
    const index = WORKLOAD_INDEXES.find((one) => one.table === table && one.field === search.field);
    const fields = index && ("fields" in index ? index.fields : [index.field]);
    const { covered, run } = this.plan(search, fields, this.targets.current(table));
    let listed: Promise<Items> | undefined;
    const read = async ({ key, sort, use }: Target): Promise<Answer> => {
      listed ??= run(caller.db.table(table));
      const [item, again] = (await listed).filter((candidate) => candidate.key === key && candidate.sort === sort);
      if (again) throw new Error(`A ${search.listing} listed the item twice`);
      if (!item?.values) return answerOf(item);
      return { result: use === "cart" ? union(item.values as string[][]) : (item.values as string[]) };
    };
    // Each read's start is taken before any is run, since all rest on the one listing.
    const reads = covered.map((target) =>
      this.recorder.record({ ...caller, ...search }, target, { type: "get" }, () => Promise.resolve(target).then(read)),
    );
    return (await Promise.all(reads)).find(Boolean);
  }

  private plan({ listing }: Search, fields: readonly string[] | undefined, targets: readonly Target[]): Plan {
    if (listing === "query") return this.planQuery(targets);
    if (!fields) return { covered: targets, run: (table) => table.scan().toArray() };
    const covered = targets.filter(({ use }) => !UNINDEXED.includes(use));
    const where = conditionOn(fields, Math.min(...covered.map(({ round }) => round)));
    const orderBy = fields[1];
    if (orderBy === undefined) return { covered, run: (table) => table.find(where).toArray() };
    const reverse = this.random() < 0.5;
    const run = async (table: Table): Promise<Items> => {
      const items = await table.find(where, { orderBy, reverse }).toArray();
      const numbers = items.flatMap(({ value }) => (value as Record<string, number> | undefined)?.[orderBy] ?? []);
      if (reverse) numbers.reverse();
      if (numbers.every((number, at) => number >= (numbers[at - 1] ?? number))) return items;
      throw new Error(`A find with ${JSON.stringify({ orderBy, reverse })} listed ${numbers.join(", ")}: out of order`);
    };
    return { covered, run };
  }

  private planQuery(row: readonly Target[]): Plan {
    const { random } = this;
    const first = randomBelow(random, row.length);
    const end = first + 1 + randomBelow(random, row.length - first);
    const [covered, reverse] = [row.slice(first, end), random() < 0.5];
    const { key, sort } = covered[0] as Target;
    const options = { from: first === 0 && random() < 0.5 ? undefined : sort, to: row[end]?.sort, reverse };
    const run = async (table: Table): Promise<Items> => {
      const items = await table.query(key, options).toArray();
      const ranks = items.map((item) => covered.findIndex(({ sort }) => item.key === key && item.sort === sort));
      if (reverse) ranks.reverse();
      if (ranks.every((rank, at) => rank > (ranks[at - 1] ?? -1))) return items;
      const shown = JSON.stringify(items.map((item) => [item.key, item.sort]));
      throw new Error(`A query with ${JSON.stringify(options)} listed ${shown}: out of bounds or out of order`);
    };
    return { covered, run };
  }
}
