import { once } from "node:events";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { connect, startPeer } from "../../src/index.js";
import { launchPeer } from "../../src/server/start-peer.js";
import { call, expectError, refusal, sandbox, wire } from "./peers.js";

const { start, newDir, keep } = sandbox();
const portOf = ({ address }) => Number(address.split(":").at(-1));
const listeners = () => process.getActiveResourcesInfo().filter((name) => name === "TCPServerWrap").length;

/** Closed handles leave the list a turn later. */
async function expectRefused(options, code, cause) {
  const before = listeners();
  await expect(startPeer(options)).rejects.toMatchObject(refusal(code, cause));
  await vi.waitFor(() => expect(listeners()).toBeLessThanOrEqual(before));
}

test.each([
  [{ prot: 1 }, /Unknown option "prot"/],
  [{ dir: undefined }, /dir/],
  [{ dir: "" }, /dir/],
  [{ port: "7100" }, /port/],
  [{ port: 65_536 }, /port/],
  [{ weight: 0 }, /weight/],
  [{ join: "a b" }, /not an address/],
  [{ join: [7100] }, /join/],
  [{ advertise: "http://x" }, /not an address/],
  [{ hintLimit: 100 }, /hintLimit must be a number with a unit/],
  [{ replace: "auto" }, /needs join/],
  [{ log: {} }, /log/],
  [{ host: "0.0.0.0" }, /loopback/],
  [{ host: "::" }, /loopback/],
])("%j is refused before anything is made", async (options, cause) => {
  const dir = newDir();
  await expectRefused({ dir, port: 0, ...options }, "invalid", cause);
  expect(existsSync(dir)).toBe(false);
});

test("no options at all are refused", () => expectRefused(undefined, "invalid", /data directory/));

test("a port or a directory in use is refused, and its holder is unharmed", async () => {
  const [dir, other] = [newDir(), newDir()];
  const peer = await start({ dir, hintLimit: "0B" });
  await call(peer.address, "PUT", "/v1/kv/default/k", { body: "safe" });
  await expectRefused({ dir: other, port: portOf(peer) }, "unavailable", /Port \d+ .* already in use/);
  expect(existsSync(other)).toBe(false);
  await expectRefused({ dir, port: 0 }, "unavailable", /in use by another peer/);
  expect((await call(peer.address, "GET", "/v1/kv/default/k")).text).toBe("safe");
});

test("a directory of a newer format is refused and left as it was", async () => {
  const dir = newDir();
  const first = await start({ dir });
  await call(first.address, "PUT", "/v1/kv/default/k", { body: "safe" });
  await Promise.all([first.close(), first.close()]);
  expect(await first.stopped).toBeUndefined();

  writeFileSync(join(dir, "ringlet-format"), "99\n");
  const files = readdirSync(dir, { recursive: true });
  await expectRefused({ dir, port: 0 }, "invalid", /format 99, newer/);
  expect(readdirSync(dir, { recursive: true })).toEqual(files);

  writeFileSync(join(dir, "ringlet-format"), "1\n");
  const second = await start({ dir });
  expect(second.id).toBe(first.id);
  expect((await call(second.address, "GET", "/v1/kv/default/k")).text).toBe("safe");
});

test("closing lets a request under way finish, and does not wait for one that never will", async () => {
  const peer = await start();
  const [slow, stuck] = [wire(peer.address), wire(peer.address)];
  for (const { socket, until } of [slow, stuck]) {
    socket.write(
      "PUT /v1/kv/default/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n",
    );
    await until(/100 Continue/);
  }
  const closed = peer.close();
  slow.socket.write("hi");
  await slow.until(/HTTP\/1.1 204/);
  await closed;
});

test("a peer that is joining is live but not ready, and can be closed", async () => {
  const seed = createServer((socket) => socket.destroy());
  await once(keep(seed).listen(0, "127.0.0.1"), "listening");
  const dir = newDir();
  const peer = keep(await launchPeer({ dir, port: 0, join: `127.0.0.1:${seed.address().port}` }));
  await once(seed, "connection");
  expect((await call(peer.address, "GET", "/v1/live")).status).toBe(200);
  for (const path of ["/v1/ready", "/v1/kv/default/k"]) {
    expectError(await call(peer.address, "GET", path), 503, "unavailable", /not serving/);
  }
  await peer.close();
  await expect(peer.serving).rejects.toMatchObject(refusal("unavailable", /closed/));

  // Started like this, it stops by itself, and must let go of its port and its directory each time.
  await expectRefused({ dir, port: 0 }, "invalid", /began to join/);
  await expectRefused({ dir, port: 0 }, "invalid", /began to join/);
});

test("any peer of three takes a request, and a lone one says when it has traded the promise away", async () => {
  const a = await start();
  const b = await start({ join: a.address });
  const c = await start({ join: [a.address, b.address] });
  const db = keep(await connect(a.address));
  await vi.waitFor(
    async () => expect(await db.status()).toMatchObject({ healthy: true, members: { length: 3 } }),
    30_000,
  );
  const written = await call(b.address, "PUT", "/v1/kv/default/k?w=3&sloppy=true", { body: "everywhere" });
  expect(written.status).toBe(204);
  expect(written.headers).not.toHaveProperty("ringlet-sloppy");
  expect((await call(c.address, "GET", "/v1/kv/default/k")).text).toBe("everywhere");

  await Promise.all([b.close(), c.close()]);
  expectError(await call(a.address, "GET", "/v1/kv/default/k"), 503, "unavailable", /./);
  const traded = { "ringlet-sloppy": "true" };
  expect(await call(a.address, "GET", "/v1/kv/default/k?sloppy=true")).toMatchObject({
    text: "everywhere",
    headers: traded,
  });
  expect(await call(a.address, "PUT", "/v1/kv/default/k?sloppy=true")).toMatchObject({ status: 204, headers: traded });
});

test("a peer that leaves the cluster stops by itself, and closes its port", async () => {
  const a = await start();
  const b = await start({ join: a.address });
  const db = keep(await connect(a.address));
  await vi.waitFor(async () => expect((await db.status()).members).toHaveLength(2), 30_000);
  await db.alterTable("default", { replicas: 1 });
  await db.cluster.leave(b.id);
  expect(await b.stopped).toBeUndefined();
  await expect(call(b.address, "GET", "/v1/live")).rejects.toMatchObject({ code: "ECONNREFUSED" });
});
