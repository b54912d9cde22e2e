import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { ROUTES } from "../../../src/http/routes.js";
import { connect, startGateway } from "../../../src/index.js";
import { nothing } from "../../../src/transport/call.js";
import { CHANNELS } from "../../../src/transport/network.js";
import { WebSocketNetwork } from "../../../src/transport/websocket.js";
import { call, expectError, refusal, sandbox } from "../peers.js";
import { credentialsIn } from "./fixtures.js";
import { bareLink } from "./tokens.js";

const { newDir, keep, start } = sandbox();
const { options, tokens, ca, send, as, bearer } = credentialsIn(newDir());
const stranger = credentialsIn(newDir());
const peer = await start({ ...options });
await start({ ...options, join: peer.address });
const gateway = keep(await startGateway({ ...options, port: 0, join: peer.address }));
const admin = keep(await connect(peer.address, as("admin")));

/** A path that each route matches, with every method that it takes. */
const REQUESTS = ROUTES.flatMap(({ path, methods }) => {
  const example = path.source
    .replace("([^/]*)", "t")
    .replace("([^/]+)", "t")
    .replace(/\(\.[*+]\)/, "k")
    .replace(/[\\^$]/g, "");
  if (!path.test(example)) throw new Error(`No example for ${path}`);
  return Object.keys(methods).map((method) => [method, example]);
}).filter(([, path]) => path !== "/v1/ready");

/** What an application may call. Adding to this list opens a call to every holder of a client token. */
const CLIENT_CALLS = {
  get: 2,
  put: 3,
  "strong-get": 4,
  "strong-change": 5,
  page: 6,
  "strong-page": 7,
  search: 8,
  copies: 9,
  puts: 10,
  "settled-copies": 11,
  "strong-command": 12,
  "add-conflicts": 15,
  count: 18,
  topology: 120,
  status: 121,
  "create-table": 122,
  "create-index": 126,
  progress: 145,
  hot: 149,
  "take-cut": 160,
  "lease-cut": 161,
  "cut-page": 162,
  "latest-epoch": 171,
  readiness: 172,
  "check-table": 179,
  "transaction-read": 201,
  "transaction-prepare": 202,
  "transaction-release": 203,
  "transaction-commit": 205,
  "provide-decisions": 209,
  subscribe: 230,
  notice: 231,
  unsubscribe: 232,
  "keep-subscriptions": 233,
  "read-log-head": 241,
  "read-log-page": 242,
  "go-away": 255,
};

const basic = (password) => ({ authorization: `Basic ${btoa(`anyone:${password}`)}` });
const dial = (address, channel, credentials) => keep(new WebSocketNetwork(credentials)).dial(address, channel, 10_000);

/** The codes of all the calls that exist and that this role gets past the door with. */
async function callsOpenTo(role, address, channel) {
  const link = await bareLink(keep(new WebSocketNetwork(as(role))), address, channel);
  const open = [];
  for (let code = 2; code < 256; code++) {
    const error = await link
      .ask({ code, name: "", audience: "client", request: nothing, reply: nothing }, undefined)
      .catch((e) => e);
    if (error?.code !== "unauthorized" && !/Unknown call/.test(error?.message)) open.push(code);
  }
  link.close("done");
  return open;
}

describe.each([
  ["a peer", peer.address],
  ["a gateway", gateway.address],
])("%s", (_, address) => {
  test("refuses wrong or missing credentials on every route but the probes", async () => {
    const wrong = [{}, stranger.bearer("admin"), basic(tokens.admin.slice(1)), { authorization: tokens.admin }];
    for (const [method, path] of [...REQUESTS, ["GET", "/nothing"], ["GET", "/v1/live/../status"]]) {
      for (const headers of wrong) {
        const response = await send(address, method, path, headers);
        expectError(response, 401, "unauthorized", /token/);
        expect(response.headers["www-authenticate"]).toMatch(/^Basic/);
      }
    }
    expect((await send(address, "GET", "/v1/live")).json()).toEqual({ live: true });
    expect((await send(address, "GET", "/v1/ready")).json()).toEqual({ ready: true });
  });

  test("refuses wrong or missing credentials on every socket, and keeps roles to their channels", async () => {
    for (const channel of CHANNELS) {
      const refused = [{ tls: { ca } }, { token: stranger.tokens.peer, tls: { ca } }];
      if (channel !== "client") refused.push(as("client"));
      if (channel !== "client" && channel !== "join") refused.push(as("admin"));
      for (const credentials of refused) {
        await expect(dial(address, channel, credentials)).rejects.toMatchObject(refusal("unauthorized", /token/));
      }
    }
  });

  test("lets an application make the listed calls and no other", async () => {
    expect(await callsOpenTo("client", address, "client")).toEqual(Object.values(CLIENT_CALLS).sort((a, b) => a - b));
  });

  test("refuses an application just the routes that alter or drop", async () => {
    const refused = [];
    for (const [method, path] of REQUESTS) {
      await admin.createTable("t", { replicas: 1 });
      await admin.table("t").createIndex("k");
      const { status } = await send(
        address,
        method,
        path,
        bearer("client"),
        /PUT|PATCH|POST/.test(method) ? "{}" : undefined,
      );
      if (status === 401) refused.push(`${method} ${path}`);
    }
    expect(refused).toEqual(["PATCH /v1/tables/t", "DELETE /v1/tables/t", "DELETE /v1/tables/t/indexes/k"]);
    expect((await send(address, "DELETE", "/v1/tables/t", bearer("admin"))).status).toBe(204);
  });

  test("serves each role what it may do", async () => {
    const app = keep(await connect(address, as("client")));
    await (await app.createTable("mine", { replicas: 2 })).put("k", "v");
    await expect(app.dropTable("mine")).rejects.toMatchObject(
      refusal("unauthorized", /drop-table needs an admin token/),
    );
    expect((await send(address, "GET", "/v1/kv/mine/k", basic(tokens.client))).text).toBe("v");
    await keep(await connect(address, as("admin"))).dropTable("mine");
    expect(inspect(app, { depth: 12 }).includes(tokens.client)).toBe(false);
  });

  test("names what is wrong with a client's credentials", async () => {
    for (const [credentials, cause] of [
      [{ tls: { ca } }, /token is needed/],
      [{ token: stranger.tokens.client, tls: { ca } }, /token is not in the secret file/],
      [{ token: tokens.client }, /speaks only TLS/],
      [{ token: tokens.client, tls: true }, /certificate is not trusted/],
      [{ token: tokens.client, tls: { ca: stranger.ca } }, /certificate is not trusted/],
    ]) {
      const error = await connect(address, credentials).catch((thrown) => thrown);
      expect(error).toMatchObject(refusal("unauthorized", cause));
      expect(inspect(error)).not.toMatch(/[\da-f]{64}/);
    }
    expectError(await call(address, "GET", "/v1/status"), 401, "unauthorized", /speaks only TLS/);
  });

  test("refuses other sites' pages, though the browser adds the password", async () => {
    const signedIn = basic(tokens.admin);
    for (const headers of [
      { origin: "https://shop.example" },
      { "sec-fetch-site": "cross-site" },
      { "sec-fetch-site": "same-site" },
    ]) {
      expectError(await send(address, "GET", "/v1/status", { ...signedIn, ...headers }), 401, "unauthorized", /Pages/);
    }
    const own = { ...signedIn, origin: `https://${address}`, "sec-fetch-site": "same-origin" };
    expect((await send(address, "GET", "/v1/status", own)).status).toBe(200);
    const link = { ...signedIn, "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" };
    expect((await send(address, "GET", "/", link)).status).not.toBe(401);
    expect((await send(address, "GET", "/v1/status", link)).status).toBe(401);
  });

  test("answers a request that offers HTTP/2", async () => {
    const offer = { ...bearer("client"), connection: "Upgrade", upgrade: "h2c" };
    expect((await send(address, "GET", "/v1/status", offer)).status).toBe(200);
  });
});

test("an operator's token gains only init on the join channel", async () => {
  const asClient = await callsOpenTo("admin", peer.address, "client");
  expect(await callsOpenTo("admin", peer.address, "join")).toEqual(asClient);
  expect(asClient.filter((code) => code >= 20 && code < 120)).toEqual([101]);
});

test("a peer with other secrets, or another authority, is refused with the reason", async () => {
  const join = peer.address;
  const { secretFile, tlsCa } = stranger.options;
  await expect(start({ ...options, secretFile, join })).rejects.toMatchObject(refusal("unauthorized", /token/));
  await expect(start({ ...options, tlsCa, join })).rejects.toMatchObject(refusal("unauthorized", /certificate/));
  expect((await admin.status()).members).toHaveLength(2);
});
