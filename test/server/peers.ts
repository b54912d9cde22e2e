import { mkdtempSync, rmSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { connect as connectTcp } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { startPeer } from "../../src/index.js";

/** Folders and peers that are cleared away after the file's tests. Call it at the top level. */
export function sandbox() {
  const root = mkdtempSync(join(tmpdir(), "ringlet-"));
  const opened = [];
  let count = 0;
  const newDir = () => join(root, String(++count));
  const keep = (closable) => {
    opened.push(closable);
    return closable;
  };
  afterAll(async () => {
    for (const closable of opened.reverse()) await closable.close();
    rmSync(root, { recursive: true, force: true });
  });
  return { newDir, keep, start: async (options = {}) => keep(await startPeer({ dir: newDir(), port: 0, ...options })) };
}

/** Not `fetch`, which resolves dot segments and will not send a `Host` of our choosing. */
export function call(address, method, path, { body, headers = {}, leavesFeeds = false } = {}) {
  const { hostname, port } = new URL(`http://${address}`);
  return new Promise((resolve, reject) => {
    const request = httpRequest({ host: hostname, port, method, path, headers }, async (response) => {
      // A feed of events never ends.
      const isLeft = leavesFeeds && response.headers["content-type"]?.startsWith("text/event-stream");
      if (isLeft) response.destroy();
      const bytes = Buffer.concat(isLeft ? [] : await response.toArray());
      const text = bytes.toString();
      resolve({ status: response.statusCode, headers: response.headers, bytes, text, json: () => JSON.parse(text) });
    });
    request.on("error", reject).end(body);
  });
}

/** A bare connection. `until` resolves with all that has arrived, once that matches. */
export function wire(address) {
  const { hostname, port } = new URL(`http://${address}`);
  const socket = connectTcp(Number(port), hostname);
  let received = "";
  socket.on("data", (chunk) => {
    received += chunk;
  });
  socket.on("error", () => {});
  const until = async (pattern) => {
    await expect.poll(() => received, { timeout: 20_000, interval: 5 }).toMatch(pattern);
    return received;
  };
  return { socket, until };
}

export function expectError(response, status, code, cause) {
  expect({ status: response.status, ...response.json().error }).toEqual({
    status,
    code,
    message: expect.stringMatching(cause),
  });
  expect(response.text).not.toMatch(/\bat .*:\d+:\d+/);
}

export function refusal(code, cause) {
  return { name: "RingletError", code, message: expect.stringMatching(cause) };
}
