import { listingOf } from "../client/listing/textual.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { jsonList, rowJson } from "./readings.js";
import { JSON_TYPE, send } from "./replies.js";

const PARAMETERS = ["key", "from", "to", "prefix", "reverse", "where", "limit", "cursor", "r", "explain"] as const;

/** One page. It is gathered whole before any of it is sent, so a failure is a status and never a short answer. */
export const getList: Endpoint = endpoint({ query: PARAMETERS }, async ({ database, response, name, query }) => {
  const { explain, ...wish } = query;
  const listing = (await listingOf(database.table(name), wish)).presented(rowJson);
  const { items, cursor } = await listing.page();
  const rest = JSON.stringify({ cursor, explain: explain ? listing.explain() : undefined }).slice(1);
  const body = jsonList('{"items":', items, `${rest === "}" ? "" : ","}${rest}\n`);
  send(response, 200, ["Cache-Control", "no-cache"], JSON_TYPE, body);
});
