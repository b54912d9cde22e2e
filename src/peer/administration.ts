import type { Agreement } from "../agreement/agreement.js";
import { RingletError } from "../base/errors.js";
import { AGREEMENT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import {
  alterTableCall,
  createIndexCall,
  createTableCall,
  dropIndexCall,
  dropTableCall,
  swapTablesCall,
} from "../protocol/tables.js";
import { latestEpochCall, type Topology, topologyCall } from "../protocol/topology.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { checkFeature } from "../ring/features.js";
import { createIndex, dropIndex } from "../ring/index-edits.js";
import { alterTable, createTable, dropTable } from "../ring/map-edits.js";
import { swapTables } from "../ring/staging.js";
import { parseTableRequest } from "../ring/table-request.js";
import type { Call } from "../transport/call.js";

export function topologyOf({ maps, membership }: Pick<Parts, "maps" | "membership">): Topology {
  const map = maps.latest;
  const members = map.members.filter(({ state }) => state !== "removed");
  return { map, peers: members.map(({ id, address }) => ({ id, address: membership.address(id) ?? address })) };
}

/** Answers a call by agreeing on the edit that it asks for. */
export function serveChange<Request>(
  parts: Pick<Parts, "handlers" | "maps" | "membership">,
  agreement: Agreement,
  call: Call<Request, Topology>,
  edit: (map: ClusterMap, request: Request) => ClusterMap | undefined,
): void {
  parts.handlers.serve(call, async (request) => {
    await agreement.change((map) => edit(map, request));
    return topologyOf(parts);
  });
}

/**
 * Each request for a missing table asks a majority whether the map is the latest, and waits in the same queue as
 * changes. So callers share the next confirmation to begin, or many such requests would crowd the changes out.
 */
function serveLatestEpoch({ handlers }: Pick<Parts, "handlers">, agreement: Agreement): void {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<number> | undefined;
  const confirm = async (): Promise<number> => {
    next = undefined;
    try {
      return (await agreement.change(() => undefined, { timeoutMs: AGREEMENT_MS.confirm })).epoch;
    } catch (cause) {
      const message = 'This peer cannot confirm its map with a majority: see "ringlet status"';
      throw new RingletError("unavailable", message, { cause });
    }
  };
  handlers.serve(latestEpochCall, () => {
    next ??= last.then(confirm, confirm);
    last = next;
    return next;
  });
}

export function serveTables(parts: Pick<Parts, "handlers" | "maps" | "membership">, agreement: Agreement): void {
  parts.handlers.serve(topologyCall, () => topologyOf(parts));
  serveLatestEpoch(parts, agreement);
  serveChange(parts, agreement, createTableCall, (map, { name, options }) =>
    createTable(map, name, parseTableRequest(options)),
  );
  serveChange(parts, agreement, alterTableCall, (map, { name, options }) =>
    alterTable(map, name, parseTableRequest(options)),
  );
  serveChange(parts, agreement, createIndexCall, (map, { table, field, options }) =>
    createIndex(map, table, field, options),
  );
  serveChange(parts, agreement, dropIndexCall, dropIndex);
  serveChange(parts, agreement, swapTablesCall, (map, swaps) => {
    checkFeature(map, "A restore", []);
    return swapTables(map, swaps);
  });
  serveChange(parts, agreement, dropTableCall, (map, { name, id }) =>
    map.tables.some((table) => table.id === id && table.name === name) ? dropTable(map, name) : undefined,
  );
}
