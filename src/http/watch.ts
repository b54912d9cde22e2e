import { createHash } from "node:crypto";
import type { Reading } from "../client/session/quorum-operations.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { itemJson } from "./readings.js";

export const getWatch: Endpoint = endpoint(
  { query: ["sort"], headers: ["Last-Event-ID"] },
  async ({ database, request, response, name, key, query, local }) => {
    const table = database.table(name);
    const item = await table.parseKey(key, query.sort);
    const sort = typeof item === "string" ? undefined : item[1];
    let seen = request.headers["last-event-id"];
    const events = table.watchReadings(item, (reading) => {
      const id = idOf(reading);
      const isSeen = id === seen;
      seen = undefined;
      return isSeen ? undefined : { id, json: itemJson({ key, sort }, reading) };
    });
    return local.streams.send(response, events);
  },
);

/** Names a state on any peer. A version would not do: it may outgrow a header, and it stays the same at an expiry. */
function idOf({ version, contents: { length } }: Reading): string {
  return length === 0 ? "absent" : createHash("sha256").update(`${length} ${version}`).digest("base64url").slice(0, 22);
}
