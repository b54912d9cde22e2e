// Turns a request for one item into the operation that suits its table. Its arguments have been checked and copied.

import { storing } from "../../model/command.js";
import type { Content } from "../../model/content.js";
import type { Table } from "../../ring/cluster-map.js";
import { hasFeature, LONG_KEYS } from "../../ring/features.js";
import { hasLongKey, type Key, positionIn } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import { checkSuits, type PutOptions, type ReadOptions, ttlMsOf } from "../options.js";
import { requireFeature } from "../upgrade.js";
import { blame } from "./blame.js";
import { findTable, isDropped } from "./find-table.js";
import type { Restart } from "./operation.js";
import { type Consistency, Read, type Reading, Write, type WriteResult } from "./quorum-operations.js";
import type { Session } from "./session.js";
import { conditionOf, StrongCommand, StrongRead, writeResultOf } from "./strong-operations.js";

export interface Runnable<Result> {
  readonly position: Position;
  run(restart: Restart<Result>, table?: string, key?: Key): Promise<Result>;
}

/** Checks a request against its table, which decides what kind of operation it is. */
export type Plan<Result> = (table: Table) => Runnable<Result>;

/**
 * Runs an operation on the table of this name, even one made or remade since this client's map. Never throws.
 * Given `key`, its errors are fit to show a user as they are.
 */
export function dispatch<Result>(session: Session, name: string, plan: Plan<Result>, key?: Key): Promise<Result> {
  return new Dispatch(session, name, key, plan).dispatch();
}

/** Its rare paths are methods, so that a request which takes none of them makes no closure for them. */
class Dispatch<Result> {
  constructor(
    private readonly session: Session,
    private readonly name: string,
    private readonly key: Key | undefined,
    private readonly plan: Plan<Result>,
  ) {}

  dispatch(): Promise<Result> {
    const { session, name, key } = this;
    if (session.pacer.isFull) return session.pacer.refusal({ table: name, key });
    const { map } = session;
    for (const table of map.tables) {
      if (table.name !== name || table.indexOf !== undefined) continue;
      try {
        const operation = this.plan(table);
        const isReady = !hasLongKey(table, operation.position) || hasFeature(map, LONG_KEYS);
        return isReady ? operation.run(this, name, key) : this.runWithLongKey(operation);
      } catch (error) {
        return this.failUnlessDropped(table, error);
      }
    }
    return this.findAndDispatch();
  }

  private runWithLongKey(operation: Runnable<Result>): Promise<Result> {
    return this.detour(() => requireFeature(this.session, LONG_KEYS).then(() => operation.run(this)));
  }

  private failUnlessDropped(table: Table, error: unknown): Promise<Result> {
    return this.detour(async () => ((await isDropped(this.session, table)) ? this.dispatch() : Promise.reject(error)));
  }

  private findAndDispatch(): Promise<Result> {
    return this.detour(() => findTable(this.session, this.name).then(() => this.dispatch()));
  }

  private detour(work: () => Promise<Result>): Promise<Result> {
    const { name: table, key } = this;
    const result = this.session.track(work);
    return key === undefined ? result : result.catch((error: unknown) => blame(error, { table, key }));
  }
}

export function readItem<Result>(
  session: Session,
  name: string,
  key: Key,
  options: ReadOptions,
  present: (reading: Reading) => Result,
): Promise<Result> {
  return dispatch(
    session,
    name,
    (table) => {
      checkSuits(table, options);
      const consistency = { quorum: options.r, sloppy: options.sloppy };
      return readOperation(session, table, positionIn(table, key), consistency, present);
    },
    key,
  );
}

export function writeItem(
  session: Session,
  name: string,
  key: Key,
  content: Content,
  options: PutOptions,
): Promise<WriteResult> {
  const { w: quorum, sloppy, after, ifVersion, ifAbsent, idempotencyKey } = options;
  const ttlMs = ttlMsOf(options.ttl);
  const condition = options.if && conditionOf(options.if);
  return dispatch(
    session,
    name,
    (table) => {
      checkSuits(table, options);
      const position = positionIn(table, key);
      if (!table.options.strong) return new Write(session, position, { content, quorum, sloppy, after, ttlMs });
      const intent = { change: storing(content), condition, ttlMs, ifVersion, ifAbsent, idempotencyKey };
      return new StrongCommand(session, position, intent, writeResultOf);
    },
    key,
  );
}

export function readOperation<Result>(
  session: Session,
  { options }: Table,
  position: Position,
  consistency: Consistency,
  present: (reading: Reading) => Result,
): Runnable<Result> {
  return options.strong
    ? new StrongRead(session, position, present)
    : new Read(session, position, consistency, present);
}
