import { sleep, systemClock } from "../base/clock.js";
import { parseIndexRequest } from "../ring/index-edits.js";
import { readJson } from "./body.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { sendJson } from "./replies.js";

const MAX_BODY_BYTES = 16 * 1024;
/** Long enough for a small table, and short of any proxy's timeout. */
const MAX_WAIT_MS = 3000;
const POLL_MS = 50;

/** 200 once the index is built. 202 if that takes long: the build goes on, and a GET follows it. */
export const putIndex: Endpoint = endpoint({ body: true }, async ({ database, response, name, key: field }) => {
  const request = parseIndexRequest((await readJson(response, MAX_BODY_BYTES)).value);
  await database.table(name).createIndex(field, { ...request, wait: false });
  const deadline = systemClock.elapsed() + MAX_WAIT_MS;
  for (; ; await sleep(systemClock, POLL_MS)) {
    const index = await database.table(name).describeIndex(field);
    if (index.built || systemClock.elapsed() > deadline) return sendJson(response, index.built ? 200 : 202, index);
  }
});
