// Pushes an item to a browser, now and whenever it changes.
import { once } from "node:events";

/** Answers a request from an `EventSource`. Check first that its user may see this key. */
export async function pushItem(table, key, response) {
  const left = new AbortController();
  const { signal } = left;
  response.once("close", () => left.abort());
  if (response.destroyed) return;
  response.writeHead(200, { "Content-Type": "text/event-stream", "Cache-Control": "no-store" });
  try {
    for await (const item of table.watch(key, { signal })) {
      // JSON.stringify gives one line, so no value can end its event early.
      const hasRoom = response.write(`data: ${JSON.stringify(item?.value ?? null)}\n\n`);
      if (!hasRoom) await once(response, "drain", { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    response.end();
  }
}
