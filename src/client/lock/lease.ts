// A lock is an item that names its holder, and expires unless it is renewed. Its fence is the version that it was taken
// under. A key's versions only rise, across deletes and purges too, and the table cannot be dropped or restored over.
import { hasCode, invalid } from "../../base/errors.js";
import { CLIENT_MS } from "../../base/timings.js";
import type { Change } from "../../model/command.js";
import type { Answer } from "../../protocol/strong-items.js";
import { createTableCall } from "../../protocol/tables.js";
import { LOCKS_TABLE } from "../../ring/cluster-map.js";
import { COMMANDS } from "../../ring/features.js";
import { positionIn } from "../../ring/keys.js";
import { ttlMsOf } from "../options.js";
import { dispatch, readItem } from "../session/dispatch.js";
import type { Session } from "../session/session.js";
import { type CommandIntent, conditionOf, StrongCommand } from "../session/strong-operations.js";
import { requireFeature } from "../upgrade.js";
import { encodeJson } from "../values.js";

/** One holder's claim on one lock. */
export class Lease {
  readonly ttlMs: number;

  constructor(
    readonly name: string,
    /** A random id, which nobody else may use. */
    readonly holder: string,
    ttl = "30s",
  ) {
    this.ttlMs = ttlMsOf(ttl);
    if (typeof name !== "string") throw invalid("A lock's name must be a string");
    if (this.ttlMs < CLIENT_MS.minLease || this.ttlMs > CLIENT_MS.maxLease) {
      throw invalid("A lock's ttl must be from 100ms to 24h");
    }
  }

  /** Gives the fence, or nothing if another holds the lock. */
  async take(session: Session): Promise<number | undefined> {
    // Without it the lock could be taken, but neither renewed nor released.
    await requireFeature(session, COMMANDS);
    if (!session.map.tables.some(({ name, options }) => name === LOCKS_TABLE && options.strong)) {
      // Not the call's own session: making the table is no write that a timeout need warn of.
      await session.within(undefined).change(createTableCall, { name: LOCKS_TABLE, options: { strong: true } });
    }
    const content = encodeJson({ holder: this.holder });
    // Those who wait only read, since a failed write would add a receipt to the record each time.
    const { contents, version } = await readItem(session, LOCKS_TABLE, this.name, {}, (reading) => reading);
    if (contents[0] && !contents[0].bytes.equals(content.bytes)) return undefined;
    return (await this.run(session, { change: { kind: "put", content }, ifVersion: version }))?.version;
  }

  /** Gives whether it was still held. */
  renew(session: Session): Promise<boolean> {
    return this.ifHeld(session, { kind: "touch" });
  }

  /** Gives whether it was still held. */
  free(session: Session): Promise<boolean> {
    return this.ifHeld(session, { kind: "delete" });
  }

  private async ifHeld(session: Session, change: Change): Promise<boolean> {
    return (await this.run(session, { change, condition: conditionOf({ holder: this.holder }) }))?.outcome === "done";
  }

  private async run(session: Session, intent: CommandIntent): Promise<Answer | undefined> {
    const { name, ttlMs } = this;
    try {
      return await dispatch(
        session,
        LOCKS_TABLE,
        (table) => new StrongCommand(session, positionIn(table, name), { ...intent, ttlMs }, (answer) => answer),
      );
    } catch (error) {
      if (hasCode(error, "condition-failed") || hasCode(error, "no-such-table")) return undefined;
      throw error;
    }
  }
}

export function newHolder({ options: { random } }: Session): string {
  return Array.from({ length: 4 }, () =>
    Math.floor(random() * 2 ** 32)
      .toString(16)
      .padStart(8, "0"),
  ).join("");
}
