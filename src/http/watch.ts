import { type Endpoint, endpoint } from "./endpoint.js";
import { SharedWatch, Watcher } from "./shared-watch.js";

export const getWatch: Endpoint = endpoint(
  { query: ["sort"], headers: ["Last-Event-ID"] },
  async ({ database, request, response, name, key, query, local }) => {
    const table = database.table(name);
    const item = await table.parseKey(key, query.sort);
    const lastEventId = request.headers["last-event-id"] as string | undefined;
    return local.streams.send(response, new Watcher(new SharedWatch(table.origin, name, item), lastEventId));
  },
);
