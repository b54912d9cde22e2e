import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { type Audience, type Call, defineCall } from "../transport/call.js";
import { type Topology, topologyCodec } from "./topology.js";

/** A call that may change the map. It is answered with the new map, so that the caller can use the change at once. */
export function changeCall<Request>(
  code: number,
  name: string,
  schema: v.GenericSchema<unknown, Request>,
  audience: Audience = "admin",
): Call<Request, Topology> {
  return defineCall(code, name, audience, schema, topologyCodec, TIMEOUT_MS.mapChange);
}

/** The peer checks the options, so that every way in gives the same messages. */
const tableChange = v.object({ name: v.string(), options: v.unknown() });

export const createTableCall = changeCall(122, "create-table", tableChange, "client");
export const alterTableCall = changeCall(123, "alter-table", tableChange);
/** Names the id too, so that a repeat can never drop a later table of the same name. */
export const dropTableCall = changeCall(124, "drop-table", v.object({ name: v.string(), id: v.number() }));
const indexChange = v.object({ table: v.string(), field: v.string(), options: v.unknown() });
export const createIndexCall = changeCall(126, "create-index", indexChange, "client");
export const dropIndexCall = changeCall(127, "drop-index", v.number());
const swap = v.object({ staged: v.number(), name: v.string(), replaces: v.optional(v.number()) });
export const swapTablesCall = changeCall(128, "swap-tables", v.array(swap));
