import { randomId } from "../base/random.js";
import { createTableCall, dropTableCall, swapTablesCall } from "../protocol/tables.js";
import { type ClusterMap, tableNamed } from "../ring/cluster-map.js";
import { isSwapped, type Swap, stagedName, stagedTables } from "../ring/staging.js";
import type { TableRequest } from "../ring/table-request.js";
import type { Session } from "./session/session.js";
import { Table } from "./table.js";
import { requireFeature } from "./upgrade.js";

/** Hidden tables that are filled at leisure, and then take the place of real ones, all at once. */
export class Staging {
  private readonly run: string;
  /** The hidden name that stands for each real one. */
  private readonly names = new Map<string, string>();
  private swaps: Swap[] | undefined = undefined;

  constructor(private readonly session: Session) {
    this.run = randomId(session.options.random);
  }

  /** An old peer, or a token that may not swap, is better found now than after hours of loading. */
  async checkAllowed(): Promise<void> {
    await requireFeature(this.session, "A restore");
    await this.session.ask(swapTablesCall, []);
  }

  /** Drops what other restores have staged. One that is still running then fails, having changed nothing. */
  dropLeftovers(): Promise<void> {
    return this.drop(() => true);
  }

  /** The hidden table that is to be called `name`. */
  async create(name: string, options: TableRequest): Promise<Table> {
    const hidden = stagedName(this.run, this.names.size);
    this.names.set(name, hidden);
    await this.session.change(createTableCall, { name: hidden, options });
    return new Table(this.session, hidden);
  }

  /** Destroys the tables that have the real names in `seen`, and no later ones. */
  async swap(seen: ClusterMap): Promise<void> {
    this.swaps = [...this.names].map(([name, hidden]) => ({
      staged: tableNamed(seen, hidden).id,
      name,
      replaces: seen.tables.find((table) => table.name === name)?.id,
    }));
    await this.session.change(swapTablesCall, this.swaps);
  }

  /** Whether the swap was asked for. If so, only `discard` can tell that it did not happen. */
  get mayBeSwapped(): boolean {
    return this.swaps !== undefined;
  }

  /** A swap needs every staged table, so one whose answer was lost can never happen after these drops. */
  async discard(): Promise<"discarded" | "swapped"> {
    if (this.names.size === 0) return "discarded";
    const own = new Set(this.names.values());
    await this.drop((name) => own.has(name));
    return this.swaps && isSwapped(this.session.map, this.swaps) ? "swapped" : "discarded";
  }

  private async drop(isChosen: (name: string) => boolean): Promise<void> {
    for (const { name, id } of stagedTables(await this.session.latestMap())) {
      if (isChosen(name)) await this.session.change(dropTableCall, { name, id });
    }
  }
}
