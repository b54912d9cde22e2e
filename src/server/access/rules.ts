// What each call needs of a narrow token, beyond the role that its audience asks for. Every call that a client or an
// admin can make has a rule here, and one that lacks a rule is refused. A token with no limits is never checked.
import { unpackPositions } from "../../model/work.js";
import { readHeadCall, readPageCall } from "../../protocol/changes.js";
import { type CopiesRequest, copiesCall, settledCopiesCall } from "../../protocol/copies.js";
import { cutPageCall, leaseCutCall, takeCutCall } from "../../protocol/cuts.js";
import { verifyCall } from "../../protocol/damage.js";
import { commitCall, provideDecisionsCall } from "../../protocol/decisions.js";
import { type Addressed, addConflictsCall, getCall, putCall } from "../../protocol/items.js";
import { initCall } from "../../protocol/joining.js";
import { type PageRequest, pageCall, strongPageCall } from "../../protocol/listings.js";
import * as operator from "../../protocol/operator.js";
import { repairCall } from "../../protocol/repair.js";
import { countCall, searchCall } from "../../protocol/searches.js";
import { readinessCall, statusCall } from "../../protocol/status.js";
import { changeItemCall, commandCall, strongGetCall } from "../../protocol/strong-items.js";
import { keepSubscriptionsCall, noticeCall, subscribeCall, unsubscribeCall } from "../../protocol/subscriptions.js";
import * as tables from "../../protocol/tables.js";
import { checkTableCall, latestEpochCall, topologyCall } from "../../protocol/topology.js";
import { lookCall, prepareCall, releaseCall } from "../../protocol/transactions.js";
import { putsCall } from "../../protocol/write-batches.js";
import { findIndex } from "../../ring/index-edits.js";
import { tableIdOf, tableSpan } from "../../ring/position.js";
import type { Call } from "../../transport/call.js";
import { NOT_IN_MAP, type Rights } from "./rights.js";
import { hotFor, progressFor, statusFor, topologyFor } from "./views.js";

export interface Rule<Request = unknown, Reply = unknown> {
  readonly call: Call<Request, Reply>;
  /** Throws to refuse the request. */
  check(rights: Rights, request: Request): void;
  /** What a token that is limited to these tables sees of the reply. All of it, if this is absent. */
  show?(reply: Reply, tables: readonly string[]): Reply;
}

function rule<Request, Reply>(
  call: Call<Request, Reply>,
  check: NoInfer<Rule<Request, Reply>["check"]>,
  show?: NoInfer<Rule<Request, Reply>["show"]>,
): [number, Rule] {
  return [call.code, { call, check, show }];
}

const anyone = (): void => {};
const reads = (rights: Rights, { position }: Addressed): void => rights.checkRead(position);
const writes = (rights: Rights, { position }: Pick<Addressed, "position">): void => rights.checkWrite(position);
const snapshots = (rights: Rights): void => rights.checkAllTables("take a snapshot: back up with --no-snapshot");
const governs = (rights: Rights): void => rights.checkAllTables("give orders for the whole cluster");

function lists(rights: Rights, { position, end }: PageRequest): void {
  rights.checkRead(position);
  if (end > tableSpan(tableIdOf(position)).end) throw rights.refusal("may not list past the end of a table");
}

function defines(rights: Rights, { name }: { name: string }): void {
  rights.checkWriter();
  rights.checkName(name);
}

function readsCopies(rights: Rights, { wanted, checked }: CopiesRequest): void {
  for (const position of wanted) rights.checkRead(position);
  for (const position of checked) rights.checkRead(position);
}

export const RULES: ReadonlyMap<number, Rule> = new Map([
  rule(getCall, reads),
  rule(strongGetCall, reads),
  rule(copiesCall, readsCopies),
  rule(settledCopiesCall, readsCopies),
  rule(putCall, writes),
  rule(putsCall, (rights, { puts }) => {
    for (const put of puts) writes(rights, put);
  }),
  rule(addConflictsCall, writes),
  rule(changeItemCall, writes),
  rule(commandCall, writes),

  rule(pageCall, lists),
  rule(strongPageCall, lists),
  rule(countCall, (rights, { table }) => rights.checkTable(table)),
  rule(searchCall, (rights, { table, walks = [], conditions }) => {
    const { indexes } = rights.checkTable(table);
    // The reply says which walk has the fewest entries, and so would tell of the entries of another table's index.
    if (![...walks, ...conditions].every(({ index }) => indexes.some(({ id }) => id === index))) throw NOT_IN_MAP;
  }),

  rule(subscribeCall, (rights, { request }) => reads(rights, request)),
  // These three reach only the subscriptions of their own link.
  rule(noticeCall, anyone),
  rule(unsubscribeCall, anyone),
  rule(keepSubscriptionsCall, anyone),
  rule(readHeadCall, reads),
  rule(readPageCall, reads),

  // A transaction that only reads takes intents too, once it has lost a few times. It needs the table of decisions then.
  rule(provideDecisionsCall, anyone, topologyFor),
  rule(lookCall, (rights, { position }) => rights.checkHeld(position)),
  rule(prepareCall, (rights, { position, attempt, commands }) => {
    if (commands.some(({ change }) => change.kind !== "check")) rights.checkWriter();
    rights.checkHeld(position);
    rights.checkAttempt(attempt.stamp, attempt.decider);
  }),
  rule(releaseCall, (rights, { position, stamp }) => {
    rights.checkHeld(position);
    rights.checkAttempt(stamp);
  }),
  rule(commitCall, (rights, { position, stamp, positions }) => {
    rights.checkWriter();
    rights.checkAttempt(stamp, position);
    // A table may be dropped under a transaction, which still commits.
    for (const held of unpackPositions(positions)) if (rights.knows(held)) rights.checkHeld(held);
  }),

  rule(topologyCall, anyone, topologyFor),
  rule(checkTableCall, (rights, name) => rights.checkName(name)),
  rule(latestEpochCall, anyone),
  rule(readinessCall, anyone),
  rule(statusCall, anyone, statusFor),
  rule(operator.progressCall, anyone, progressFor),
  rule(operator.hotCall, anyone, hotFor),

  rule(takeCutCall, snapshots),
  rule(leaseCutCall, snapshots),
  rule(cutPageCall, snapshots),

  rule(tables.createTableCall, defines, topologyFor),
  rule(tables.alterTableCall, defines, topologyFor),
  rule(tables.dropTableCall, defines, topologyFor),
  rule(tables.createIndexCall, (rights, { table }) => defines(rights, { name: table }), topologyFor),
  rule(
    tables.dropIndexCall,
    (rights, id) => {
      // An id is the epoch that made the index. One that is missing and no higher than the map's is gone for good.
      if (id > rights.map.epoch) throw NOT_IN_MAP;
      const found = findIndex(rights.map, id);
      if (found) rights.checkTable(found.table.id);
    },
    topologyFor,
  ),
  rule(operator.splitCall, (rights, position) => rights.checkWrite(position), topologyFor),

  rule(tables.swapTablesCall, governs),
  rule(initCall, governs),
  rule(repairCall, governs),
  rule(verifyCall, governs),
  rule(operator.leaveCall, governs),
  rule(operator.removeCall, governs),
  rule(operator.previewRecoveryCall, governs),
  rule(operator.recoverCall, governs),
  rule(operator.acceptDamageCall, governs),
  rule(operator.planCall, governs),
  rule(operator.applyCall, governs),
  rule(operator.cancelCall, governs),
  rule(operator.steerCall, governs),
]);
