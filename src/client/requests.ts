// Requests for one item. Their arguments have been checked and copied, and their call was let in before any `close`.

import type { Content } from "../model/content.js";
import { type Key, positionIn } from "../ring/keys.js";
import { checkSuits, type PutOptions, type ReadOptions, ttlMsOf } from "./options.js";
import { dispatch } from "./session/dispatch.js";
import { type Reading, Write, type WriteResult } from "./session/quorum-operations.js";
import { readOperation } from "./session/reads.js";
import type { Session } from "./session/session.js";
import { StrongChange } from "./session/strong-operations.js";

export function readItem<Result>(
  session: Session,
  name: string,
  key: Key,
  options: ReadOptions,
  present: (reading: Reading) => Result,
): Promise<Result> {
  return dispatch(session, name, (table) => {
    checkSuits(table, options);
    const consistency = { quorum: options.r, sloppy: options.sloppy };
    return readOperation(session, table, positionIn(table, key), consistency, present);
  });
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
  return dispatch(session, name, (table) => {
    checkSuits(table, options);
    const position = positionIn(table, key);
    if (!table.options.strong) return new Write(session, position, { content, quorum, sloppy, after, ttlMs });
    const intent = { effect: content, ttlMs, ifVersion, ifAbsent, idempotencyKey };
    return new StrongChange(session, position, intent, (_, version) => ({ version }));
  });
}
