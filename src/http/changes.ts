import type { ChangesOptions, StoredChange } from "../client/changes/changes.js";
import { AHEAD_BYTES } from "../client/changes/follow.js";
import { trueToKind } from "../client/values.js";
import { type Content, NEVER } from "../model/content.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import type { ServerEvent } from "./events.js";
import { FeedSource } from "./feed-source.js";
import { valueJson } from "./readings.js";

const BRACE = Buffer.from("}");

export const getChanges: Endpoint = endpoint(
  { query: ["from", "cursor"], headers: ["Last-Event-ID"] },
  async ({ database, request, response, name, query, local }) => {
    // A browser connects again with the same URL, so the header is the later word.
    const cursor = (request.headers["last-event-id"] as string | undefined) || query.cursor;
    const events = database.table(name).storedChanges<ServerEvent>(
      { from: query.from as ChangesOptions["from"], cursor },
      // With no id, a connection that broke before the first change would begin at a later "now", and skip some.
      (id) => ({ id }),
      (change) => ({ id: change.cursor, json: changeJson(change) }),
    );
    // The feed holds the batches that it is giving out, and those that it has read ahead.
    return local.streams.send(response, new FeedSource(events, 2 * AHEAD_BYTES));
  },
);

export function changeJson({ entry, parts, version, cursor }: StoredChange): Buffer {
  const { type, content, previous } = entry;
  const expiresAt = content.expiresAt === NEVER ? undefined : new Date(content.expiresAt);
  const head = { type, key: parts.key, sort: parts.sort, version, time: new Date(entry.time), expiresAt, cursor };
  return Buffer.concat([
    Buffer.from(JSON.stringify(head).slice(0, -1)),
    ...membersOf(content, "kind", "value"),
    ...membersOf(previous, "previousKind", "previous"),
    BRACE,
  ]);
}

function membersOf(stored: Content, kindName: string, valueName: string): Buffer[] {
  if (stored.kind === "tombstone") return [];
  const content = trueToKind(stored);
  return [Buffer.from(`,"${kindName}":"${content.kind}","${valueName}":`), valueJson(content)];
}
