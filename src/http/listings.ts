import type { ServerResponse } from "node:http";
import { invalid, RingletError } from "../base/errors.js";
import { listingOf } from "../client/listing/textual.js";
import { type Endpoint, endpoint, json } from "./endpoint.js";
import { jsonList, rowJson } from "./readings.js";
import { JSON_TYPE, send } from "./replies.js";

const LISTED = ["key", "from", "to", "prefix", "where", "orderBy", "reverse"] as const;

/** One page. It is gathered whole before any of it is sent, so a failure is a status and never a short answer. */
export const getList: Endpoint = endpoint(
  { query: [...LISTED, "limit", "cursor", "r", "count", "explain"] },
  async ({ database, response, name, query }) => {
    const { explain, count, ...wish } = query;
    const signal = count ? untilClosed(response) : undefined;
    const listing = (await listingOf(database.table(name), { ...wish, signal })).presented(rowJson);
    const explanation = (): unknown => (explain ? listing.explain() : undefined);
    let body: string | Buffer;
    if (count) body = `${JSON.stringify({ count: await listing.count(), explain: explanation() })}\n`;
    else {
      const { items, cursor } = await listing.page();
      const rest = JSON.stringify({ cursor, explain: explanation() }).slice(1);
      body = jsonList('{"items":', items, `${rest === "}" ? "" : ","}${rest}\n`);
    }
    send(response, 200, ["Cache-Control", "no-cache"], JSON_TYPE, body);
  },
);

export const deleteList: Endpoint = json(
  async ({ database, response, name, query: { key, ...options } }) => {
    if (key === undefined) throw invalid("DELETE of a list needs ?key=, and deletes every item of that key");
    return { deleted: await database.table(name).deleteAll(key, { ...options, signal: untilClosed(response) }) };
  },
  { query: ["key", "w", "sloppy"] },
);

/** A peer or gateway that stops waits for its calls, so one of unbounded length must end with its connection. */
function untilClosed(response: ServerResponse): AbortSignal {
  const waiting = new AbortController();
  response.once("close", () => waiting.abort(new RingletError("unavailable", "The connection was closed")));
  return waiting.signal;
}
