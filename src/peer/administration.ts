import type { Agreement } from "../agreement/agreement.js";
import { RingletError } from "../base/errors.js";
import { batched } from "../base/serial.js";
import { AGREEMENT_MS } from "../base/timings.js";
import { finishSwitching } from "../changes/log/switching.js";
import type { Parts } from "../forwarding/parts.js";
import { parsePath } from "../model/path.js";
import { provideDecisionsCall } from "../protocol/decisions.js";
import {
  alterTableCall,
  createIndexCall,
  createTableCall,
  dropIndexCall,
  dropTableCall,
  swapTablesCall,
} from "../protocol/tables.js";
import { checkTableCall, latestEpochCall, type Topology, topologyCall } from "../protocol/topology.js";
import { type ClusterMap, presentMembers } from "../ring/cluster-map.js";
import { COMPOUND_INDEXES, checkFeature } from "../ring/features.js";
import { provideDecisionsTable } from "../ring/hidden-tables.js";
import { createIndex, dropIndex, parseIndexRequest } from "../ring/index-edits.js";
import { alterTable, createTable, dropTable } from "../ring/map-edits.js";
import { swapTables } from "../ring/staging.js";
import { parseTableRequest } from "../ring/table-request.js";
import type { Call } from "../transport/call.js";

export function topologyOf({ maps, membership }: Pick<Parts, "maps" | "membership">): Topology {
  const map = maps.latest;
  const peers = presentMembers(map).map(({ id, address }) => ({ id, address: membership.address(id) ?? address }));
  return { map, peers };
}

type Needs = Pick<Parts, "handlers" | "maps" | "membership">;
type ServeChange = <Request>(
  call: Call<Request, Topology>,
  edit: (map: ClusterMap, request: Request) => ClusterMap | undefined,
  /** What must follow the edit, before the answer. */
  finish?: (request: Request) => Promise<void>,
) => void;

/** Gives a function that answers a call by agreeing on the edit that it asks for. */
export function changeServer(parts: Needs, agreement: Agreement): ServeChange {
  return (call, edit, finish) =>
    parts.handlers.serve(call, (request) =>
      agreement
        .change((map) => edit(map, request))
        .then(() => finish?.(request))
        .then(() => topologyOf(parts)),
    );
}

/**
 * Each request for a missing table asks a majority whether the map is the latest, and waits in the same queue as
 * changes. So callers share the next confirmation to begin, or many such requests would crowd the changes out.
 */
function serveLatestEpoch({ handlers }: Needs, agreement: Agreement): void {
  const confirm = batched(async () => {
    try {
      return (await agreement.change(() => undefined, { timeoutMs: AGREEMENT_MS.confirm })).epoch;
    } catch (cause) {
      const message = 'This peer cannot confirm its map with a majority: see "ringlet status"';
      throw new RingletError("unavailable", message, { cause });
    }
  });
  handlers.serve(latestEpochCall, confirm);
}

export function serveTables(parts: Parts, agreement: Agreement): void {
  const serveChange = changeServer(parts, agreement);
  parts.handlers.serve(topologyCall, () => topologyOf(parts));
  // A request that gets this far has passed its rule.
  parts.handlers.serve(checkTableCall, () => {});
  serveLatestEpoch(parts, agreement);
  for (const [call, edit] of [
    [createTableCall, createTable],
    [alterTableCall, alterTable],
  ] as const) {
    serveChange(
      call,
      (map, { name, options }) => edit(map, name, parseTableRequest(options)),
      ({ name, options }) => finishSwitching(parts, agreement, parseTableRequest(options).changes ? [name] : []),
    );
  }
  serveChange(createIndexCall, (map, { table, field, options }) => {
    const { fields } = parseIndexRequest(options);
    if (fields) checkFeature(map, COMPOUND_INDEXES, []);
    // A path that does not parse would fail every write to the table.
    for (const path of fields ?? []) parsePath(path);
    return createIndex(map, table, field, options);
  });
  serveChange(provideDecisionsCall, provideDecisionsTable);
  serveChange(dropIndexCall, dropIndex);
  serveChange(
    swapTablesCall,
    (map, swaps) => {
      checkFeature(map, "A restore", []);
      return swapTables(map, swaps);
    },
    (swaps) =>
      finishSwitching(
        parts,
        agreement,
        swaps.map(({ name }) => name),
      ),
  );
  serveChange(dropTableCall, (map, { name, id }) =>
    map.tables.some((table) => table.id === id && table.name === name) ? dropTable(map, name) : undefined,
  );
}
