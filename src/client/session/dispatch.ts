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
import { type Consistency, Read, type Reading, Write, type WriteResult } from "./quorum-operations.js";
import type { Session } from "./session.js";
import { conditionOf, StrongCommand, StrongRead, writeResultOf } from "./strong-operations.js";

export interface Runnable<Result> {
  readonly position: Position;
  /** `restart` gives the result in its place if the table turns out to have been dropped. */
  run(restart: () => Promise<Result>, table?: string, key?: Key): Promise<Result>;
}

/** Checks a request against its table, which decides what kind of operation it is. */
export type Plan<Result> = (table: Table) => Runnable<Result>;

/**
 * Runs an operation on the table of this name, even one made or remade since this client's map. Never throws.
 * Given `key`, its errors are fit to show a user as they are.
 */
export function dispatch<Result>(session: Session, name: string, plan: Plan<Result>, key?: Key): Promise<Result> {
  if (session.pacer.isFull) return session.pacer.refusal({ table: name, key });
  const again = (): Promise<Result> => dispatch(session, name, plan, key);
  for (const table of session.map.tables) {
    if (table.name !== name || table.indexOf !== undefined) continue;
    try {
      const operation = plan(table);
      if (hasFeature(session.map, LONG_KEYS) || !hasLongKey(table, operation.position))
        return operation.run(again, name, key);
      return detour(session, name, key, () => requireFeature(session, LONG_KEYS).then(() => operation.run(again)));
    } catch (error) {
      return detour(session, name, key, async () =>
        (await isDropped(session, table)) ? again() : Promise.reject(error),
      );
    }
  }
  return detour(session, name, key, () => findTable(session, name).then(again));
}

function detour<Result>(
  session: Session,
  table: string,
  key: Key | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  const result = session.track(work);
  return key === undefined ? result : result.catch((error: unknown) => blame(error, { table, key }));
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
