import { once } from "node:events";
import { createServer, get } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { realTimers } from "../../src/base/timers.js";
import { EventStreams } from "../../src/http/event-streams.js";
import { FeedSource } from "../../src/http/feed-source.js";
import { PATIENCE } from "./events.js";

const MIB = 1024 * 1024;

/** Gives one event and then waits, or gives it without end. */
function feedOf(json, repeats) {
  const feed = {
    asked: 0,
    isEnded: false,
    next: async () =>
      feed.isEnded
        ? { done: true }
        : feed.asked++ === 0 || repeats
          ? { value: { id: "1", json } }
          : new Promise(() => {}),
    async return() {
      feed.isEnded = true;
      return { done: true };
    },
    [Symbol.asyncIterator]: () => feed,
  };
  return feed;
}

/** Its timers run only when `fire` is called with their delay. */
async function serve({ json = Buffer.from("1"), repeats = false, feedBytes = 0 } = {}) {
  const timers = new Set<{ delayMs; action }>();
  const after = vi.spyOn(realTimers, "after").mockImplementation((delayMs, action) => {
    const timer = { delayMs, action };
    timers.add(timer);
    return { cancel: () => timers.delete(timer) };
  });
  const due = (delayMs) => [...timers].filter((timer) => timer.delayMs === delayMs);
  const fire = (delayMs) => due(delayMs).map((timer) => timers.delete(timer) && timer.action());
  const [streams, feeds] = [new EventStreams(), []];
  const server = createServer((_, response) => {
    feeds.push(feedOf(json, repeats));
    streams
      .send(response, new FeedSource(feeds.at(-1), feedBytes))
      .catch(({ code }) => response.writeHead(503).end(code));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    after.mockRestore();
    server.close().closeAllConnections();
  });
  const open = async () => {
    const [response] = await once(get({ host: "127.0.0.1", port: server.address().port, agent: false }), "response");
    return response.setEncoding("utf8").on("error", () => {});
  };
  return { streams, feeds, open, due, fire };
}

test("an idle stream gets a comment every 25 s, and the timer stops with the last stream", async () => {
  const { streams, open, due, fire } = await serve();
  let text = "";
  const response = (await open()).on("data", (chunk) => {
    text += chunk;
  });
  fire(25_000);
  fire(25_000);
  await expect.poll(() => text, PATIENCE).toBe("retry: 500\n\nid: 1\ndata: 1\n\n:\n\n:\n\n");
  response.destroy();
  await expect.poll(() => streams.size, PATIENCE).toBe(0);
  fire(25_000);
  expect(due(25_000)).toEqual([]);
  await open();
  expect(due(25_000)).toHaveLength(1);
});

test("a stream keeps nothing of node:http", async () => {
  const { streams, open } = await serve();
  await open();
  const [socket] = streams.open.keys();
  expect([socket.parser, socket._httpMessage]).toEqual([null, null]);
  const listeners = socket.eventNames().flatMap((event) => socket.listeners(event));
  expect(listeners.filter(({ name }) => name.startsWith("bound "))).toEqual([]);
});

test("a stream past the limit is refused, until another has closed", async () => {
  const { streams, open } = await serve();
  streams.limit = 1;
  const first = await open();
  expect(await (await open()).toArray()).toEqual(["overloaded"]);
  first.destroy();
  await expect.poll(() => streams.size, PATIENCE).toBe(0);
  expect((await open()).statusCode).toBe(200);
});

test("what the feeds of stalled streams hold counts as unread, and the stalest is closed", async () => {
  const { feeds, open, due, fire } = await serve({
    json: Buffer.alloc(24 * MIB, "1"),
    repeats: true,
    feedBytes: 60 * MIB,
  });
  await open();
  await open();
  expect(due(1000)).toHaveLength(2);
  expect(feeds).toMatchObject([{ isEnded: false }, { isEnded: false }]);
  fire(1000);
  await expect.poll(() => feeds[0].isEnded, PATIENCE).toBe(true);
  expect(feeds[1]).toMatchObject({ isEnded: false, asked: 1 });
});
