import { sendJson } from "./replies.js";
import type { Exchange } from "./routes.js";
import { parseQuery } from "./target.js";

export async function getWhere({ database, response, name, key, query }: Exchange): Promise<void> {
  const { sort } = parseQuery(query, ["sort"]);
  sendJson(response, 200, await database.where(await database.table(name).parseKey(key, sort), name));
}
