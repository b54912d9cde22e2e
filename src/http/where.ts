import { type Endpoint, endpoint } from "./endpoint.js";
import { sendJson } from "./replies.js";

export const getWhere: Endpoint = endpoint({ query: ["sort"] }, async ({ database, response, name, key, query }) => {
  const { sort } = query;
  sendJson(response, 200, await database.where(await database.table(name).parseKey(key, sort), name));
});
