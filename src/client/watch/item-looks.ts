import { hasCode, RingletError } from "../../base/errors.js";
import type { Table } from "../../ring/cluster-map.js";
import { type Key, positionIn } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import { dispatch, type Runnable } from "../session/dispatch.js";
import { type Reading, readingOf } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import { StrongRead } from "../session/strong-operations.js";
import type { Subscription } from "../session/subscription.js";
import { Subscribe } from "./news.js";

/** All that a watcher remembers of the state that it showed last. */
export interface Shown {
  readonly version: string;
  readonly count: number;
}

export function shownOf({ version, contents }: Reading): Shown {
  return { version, count: contents.length };
}

/**
 * A purge gives absence a new version. And under one version values can only expire: if one seems to be back, a clock has
 * stepped back.
 */
export function isNews({ version, count }: Shown, shown: Shown | undefined): boolean {
  return !shown || (version === shown.version ? count < shown.count : count + shown.count > 0);
}

/** The looks at one item, one after another. */
export class ItemLooks {
  /** That of the first look. Another table of the same name has other items, whose states do not follow from its own. */
  private tableId: number | undefined = undefined;

  constructor(
    readonly name: string,
    readonly key: Key,
  ) {}

  get hasLooked(): boolean {
    return this.tableId !== undefined;
  }

  /** Subscribes, and then reads. */
  async look(session: Session, subscription: Subscription): Promise<Reading> {
    const { name, key, hasLooked } = this;
    let tableId: number | undefined;
    let position!: Position;
    const run = <T>(plan: () => Runnable<T>): Promise<T> =>
      dispatch(session, name, (table: Table) => {
        if (this.hasLooked && table.id !== this.tableId) throw dropped(name);
        tableId = table.id;
        position = positionIn(table, key);
        return plan();
      });
    try {
      const reply = await run(() => new Subscribe(session, position, subscription));
      this.tableId = tableId;
      if (reply) return readingOf(session, position, reply);
      return await run(() => new StrongRead(session, position, (read) => read));
    } catch (error) {
      throw hasLooked && hasCode(error, "no-such-table") ? dropped(name) : error;
    }
  }
}

function dropped(name: string): RingletError {
  return new RingletError("no-such-table", `The table ${JSON.stringify(name)} was dropped while it was watched`);
}
