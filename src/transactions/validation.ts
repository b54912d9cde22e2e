// Any program may lay out a transaction's steps. What is let in here must never leave work that cannot be finished.
import { invalid } from "../base/errors.js";
import { MAX_TRANSACTION_ITEMS } from "../base/limits.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { unpackPositions } from "../model/work.js";
import type { CommitRequest } from "../protocol/decisions.js";
import type { LaterStep, PrepareRequest } from "../protocol/transactions.js";
import { validateExpiry, validateWrite } from "../replication/validation.js";
import { DECISIONS_TABLE, type Table, tableAt } from "../ring/cluster-map.js";
import { checkFeature, TRANSACTIONS } from "../ring/features.js";
import { decisionsTableOf } from "../ring/hidden-tables.js";
import { checkItemPosition } from "../ring/keys.js";

type Needs = Pick<Parts, "maps" | "clock">;

export function validateStep({ maps, clock }: Needs, table: Table, step: Pick<LaterStep, "position" | "stamp">): void {
  // A replica of release 0.1.0 could not read a record with work.
  checkFeature(maps.current, TRANSACTIONS, []);
  validateWrite(maps.current, table, step, clock.now());
}

export function validatePrepare(parts: Needs, table: Table, { position, attempt, commands }: PrepareRequest): void {
  const map = parts.maps.current;
  validateStep(parts, table, { position, stamp: attempt.stamp });
  if (!decisionsTableOf(map)) throw STALE_MAP;
  if (tableAt(map, attempt.decider)?.name !== DECISIONS_TABLE) throw invalid("A decision belongs in its own table");
  for (const { change, ttlMs, initialTtlMs } of commands) {
    if (Math.max(ttlMs, initialTtlMs) > 2 ** 48) throw invalid("The ttl is too high");
    if (change.kind === "put") validateExpiry(change.content);
  }
}

export function validateCommit(parts: Needs, table: Table, request: CommitRequest): void {
  validateStep(parts, table, request);
  if (table.name !== DECISIONS_TABLE) throw invalid("A decision belongs in its own table");
  const positions = unpackPositions(request.positions);
  // One more is the idempotency key.
  if (positions.length > MAX_TRANSACTION_ITEMS + 1) throw invalid("A decision lists too many items");
  for (const position of positions) {
    const holder = tableAt(parts.maps.current, position);
    if (holder) checkItemPosition(holder, position);
  }
}
