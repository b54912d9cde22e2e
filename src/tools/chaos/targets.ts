import { type Random, randomBelow } from "../../base/random.js";
import type { Model, Place } from "./history.js";
import { type TableKind, WORKLOAD_TABLES } from "./tables.js";

/**
 * Which calls a key gets. One delete or expiry in doubt excuses a later absence, so some keys are never deleted, and
 * only some expire.
 */
export type Use = "kept" | "deleted" | "expiring" | "name" | "lock" | "counter" | "quota" | "cart";

export interface Target extends Place {
  readonly table: TableKind;
  readonly model: Model;
  readonly use: Use;
  /** How many keys this use has been through before. */
  readonly round: number;
}

/** Few enough that operations collide. In a table with sort keys, they are the items of one key. */
const USES: Record<TableKind, readonly Use[]> = {
  quorum: ["kept", "deleted", "expiring", "kept", "deleted", "expiring", "cart"],
  sloppy: ["cart"],
  strong: ["name", "name", "lock", "lock", "counter", "quota"],
  sorted: ["kept", "deleted", "expiring", "deleted"],
  "sorted-strong": ["name", "lock", "name", "counter"],
};
/** In rising order, which is not the order of the numbers as text, nor that of the strings in a dictionary. */
const SORT_KEYS = { number: [-1.5, 0, 2, 10], string: ["Z", "a", "ab", "é"] };

/** Writes in doubt pile up on a key, slow its search and excuse its faults, so a well-used key is left for a new one. */
const TURNS_PER_KEY = 500;
/** Each read of a set records all of it. */
const TURNS_PER_SET = 48;

/** The keys that are in use. */
export class Targets {
  /** For each table, how often each of its uses has been drawn. */
  private readonly turns = new Map<TableKind, number[]>();

  constructor(private readonly random: Random) {}

  draw(table: TableKind): Target {
    const turns = this.turnsOf(table);
    const at = randomBelow(this.random, turns.length);
    turns[at] = (turns[at] ?? 0) + 1;
    return this.current(table)[at] as Target;
  }

  /** In the order of their sort keys, if they have any. */
  current(table: TableKind): Target[] {
    const turns = this.turnsOf(table);
    const { sort } = WORKLOAD_TABLES[table];
    return USES[table].map((use, at) => {
      const round = Math.floor((turns[sort ? 0 : at] ?? 0) / (use === "cart" ? TURNS_PER_SET : TURNS_PER_KEY));
      const place = sort ? { key: `row-${round}`, sort: SORT_KEYS[sort][at] } : { key: `${use}-${at}-${round}` };
      return { table, ...place, model: modelOf(table, use), use, round };
    });
  }

  private turnsOf(table: TableKind): number[] {
    if (!this.turns.has(table)) this.turns.set(table, new Array(USES[table].length).fill(0));
    return this.turns.get(table) as number[];
  }
}

function modelOf(table: TableKind, use: Use): Model {
  const { strong, sloppy } = WORKLOAD_TABLES[table];
  if (use === "cart") return sloppy ? "sloppy-set" : "set";
  return strong ? "linearizable" : "register";
}
