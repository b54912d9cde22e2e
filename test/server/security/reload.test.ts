import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { describe, expect, test, vi } from "vitest";
import { connect, startGateway } from "../../../src/index.js";
import { Guard } from "../../../src/server/access/guard.js";
import { topologyFor } from "../../../src/server/access/views.js";
import { call, refusal } from "../peers.js";
import { credentialsIn } from "./fixtures.js";
import { recordingLog, securedBy } from "./tokens.js";

const GRANTS = { gone: "client", wide: "client tables=a,b", slim: "client tables=a" };
const { newDir, keep, start, secrets, secretFile, write, peer, gateway, ports, linkAs, bearer } =
  await securedBy(GRANTS);
const root = keep(await connect(peer.address, { token: secrets.root }));
for (const name of ["a", "b"]) await (await root.createTable(name, { strong: true })).put("k", 0);
const PATIENTLY = { timeout: 30_000 };
const read = (path) => readFileSync(path, "utf8");

async function regrant(grants) {
  write(grants);
  await Promise.all([peer.reload(), gateway.reload()]);
}

describe.each(ports)("on %s", (_, { address, lines }) => {
  const stream = async (name, table) => {
    const [response] = await once(get(`http://${address}/v1/watch/${table}/k`, { headers: bearer(name) }), "response");
    expect(response.statusCode).toBe(200);
    return response.on("error", () => {}).resume();
  };

  test("a token that is removed or narrowed loses its links and streams, and one that is widened keeps them", async () => {
    await regrant(GRANTS);
    const names = Object.keys(GRANTS);
    const links = await Promise.all(names.map((name) => linkAs(name, address)));
    const streams = await Promise.all([stream("gone", "a"), stream("wide", "b"), stream("slim", "a")]);
    const [gone, wide, slim] = await Promise.all(
      names.map(async (name) => keep(await connect(address, { token: secrets[name] }))),
    );
    const watch = wide.table("b").watch("k");
    await watch.next();
    const watchEnd = watch.next().catch((error) => error);

    await regrant({ wide: "client tables=a", slim: "client tables=a,b" });
    const open = () => [links.map(({ open }) => open), streams.map(({ destroyed }) => !destroyed)];
    await expect.poll(open, PATIENTLY).toEqual([
      [false, false, true],
      [false, false, true],
    ]);
    expect(await watchEnd).toMatchObject(refusal("unauthorized", /token "wide" may not use/));
    await expect(gone.table("a").get("k")).rejects.toMatchObject(refusal("unauthorized", /token/));
    expect((await call(address, "GET", "/v1/kv/b/k", { headers: bearer("wide") })).status).toBe(401);
    expect((await wide.table("a").get("k")).value).toBe(0);
    expect((await slim.table("b").get("k")).value).toBe(0);
    expect((await call(address, "GET", "/v1/kv/b/k", { headers: bearer("slim") })).status).toBe(200);
    expect(lines).toContain('info Closed the connections of the token "gone", which was removed or changed');
    streams[2].destroy();
  });

  test("a client whose full token is narrowed goes on with its transactions", async () => {
    await regrant(GRANTS);
    const db = keep(await connect(address, { token: secrets.gone }));
    const add = () => db.transaction((tx) => void tx.table("a").increment(address));
    await add();
    const link = await linkAs("gone", address);
    await regrant({ gone: "client tables=a" });
    await expect.poll(() => link.open).toBe(false);
    await db.table("a").get("k");
    await add();
    expect((await db.table("a").get(address)).value).toBe(2);
  });
});

test("a write that is under way as its token loses the table is in doubt, and is not made twice", async () => {
  await regrant(GRANTS);
  const db = keep(await connect(peer.address, { token: secrets.wide }));
  const { screen } = Guard.prototype;
  const spy = vi.spyOn(Guard.prototype, "screen").mockImplementation(function (made, request, caller) {
    const waiter = screen.call(this, made, request, caller);
    if (!made.name.startsWith("strong-c")) return waiter;
    spy.mockRestore();
    // The reply is lost, and the client has the narrower map before it tries again.
    const narrow = async () => {
      const { map, peers } = db.origin.topology;
      db.origin.connection.learn(topologyFor({ map, peers }, ["a"]));
      await regrant({ wide: "client tables=a" });
    };
    return { reply: narrow, fail: narrow };
  });
  await expect(db.table("b").increment("doubt")).rejects.toMatchObject({ code: "outcome-unknown" });
  expect((await root.table("b").get("doubt")).value).toBe(1);
});

test("a bad file changes nothing, and shows in the log, the status and the metrics until it is mended", async () => {
  await regrant(GRANTS);
  writeFileSync(secretFile, `${read(secretFile).replace(/^.*name=gone\n/m, "")}client ${secrets.slim}x readonly\n`);
  for (const [, { reload, address, lines }] of ports) {
    await expect(reload()).rejects.toMatchObject(refusal("invalid", /Line 6 .* may have only/));
    expect(lines.at(-1)).toMatch(/^error Could not reload, so the old secrets and certificates stay in use. Line 6/);
    expect((await call(address, "GET", "/metrics", { headers: bearer("gone") })).text).toMatch(
      /^ringlet_reload_failed 1$/m,
    );
  }
  expect((await root.status()).problems).toEqual([expect.stringMatching(/could not reload.*Line 6/)]);
  await regrant(GRANTS);
  expect((await root.status()).problems).toEqual([]);
});

test("a gateway takes up an admin token that it did not start with", async () => {
  const own = newDir();
  writeFileSync(own, `client ${secrets.full}\n`);
  const { address, reload } = keep(await startGateway({ port: 0, join: peer.address, secretFile: own }));
  writeFileSync(own, `client ${secrets.full}\nadmin ${secrets.root}\n`);
  await reload();
  await root.createTable("spare");
  expect((await call(address, "DELETE", "/v1/tables/spare", { headers: bearer("root") })).status).toBe(204);
});

test("a certificate near its end is a problem and a metric until it is renewed, and one that peers would refuse is not taken", async () => {
  const files = credentialsIn(newDir(), 1);
  const [renewed, { lines, log }] = [credentialsIn(newDir()), recordingLog()];
  const { address, reload } = await start({ ...files.options, log });
  const trusting = { token: files.tokens.admin, tls: { ca: files.ca + renewed.ca } };
  const db = keep(await connect(address, trusting));
  expect((await db.status()).problems).toEqual([expect.stringMatching(/has a certificate that expires at/)]);
  expect(lines.join()).toMatch(/warn This process has a certificate that expires/);
  const { text } = await files.send(address, "GET", "/metrics", files.bearer("client"));
  expect(/^ringlet_certificate_remaining_seconds (.*)$/m.exec(text)[1] / 86_400).toBeCloseTo(1, 1);

  const take = (name) => copyFileSync(renewed.options[name], files.options[name]);
  take("tlsCert");
  await expect(reload()).rejects.toThrow(/not the unencrypted PEM key/);
  take("tlsKey");
  await expect(reload()).rejects.toThrow(/No authority in --tls-ca signed/);
  writeFileSync(files.options.tlsCa, renewed.ca + files.ca.slice(0, 200));
  await expect(reload()).rejects.toThrow(/cut short/);
  expect((await files.send(address, "GET", "/v1/live")).status).toBe(200);
  writeFileSync(files.options.tlsCa, trusting.tls.ca);
  await reload();
  expect((await db.status()).problems).toEqual([]);
});

test("the authority, the certificate and every secret are replaced under load, and no request fails", async () => {
  const [old, next, live] = [credentialsIn(newDir()), credentialsIn(newDir()), credentialsIn(newDir())];
  const { options } = live;
  const linesOf = ({ options, tokens }) =>
    `${read(options.secretFile)}client ${tokens.client}n name=app tables=counts\n`;
  const install = (certificate, authorities, secretFiles) => {
    for (const name of ["tlsCert", "tlsKey"]) copyFileSync(certificate.options[name], options[name]);
    writeFileSync(options.tlsCa, authorities.map(({ ca }) => ca).join(""));
    writeFileSync(options.secretFile, secretFiles.map(linesOf).join(""));
  };
  install(old, [old], [old]);
  const first = await start(options);
  const peers = [
    first,
    await start({ ...options, join: first.address }),
    await start({ ...options, join: first.address }),
  ];
  const front = keep(await startGateway({ ...options, port: 0, join: first.address }));
  const ca = old.ca + next.ca;
  const clientsWith = (token) => {
    const ways = [
      [first, token],
      [front, token],
      [first, `${token}n`],
      [front, `${token}n`],
    ];
    return Promise.all(ways.map(([{ address }, token]) => connect(address, { token, tls: { ca } })));
  };
  let [token, clients] = [old.tokens.client, await clientsWith(old.tokens.client)];
  await expect.poll(async () => (await clients[0].status()).healthy, PATIENTLY).toBe(true);
  await clients[0].createTable("counts", { strong: true });

  const failures = [];
  let [rounds, increments, isOver] = [0, 0, false];
  const overHttp = async (n) => {
    // Each on a new connection, so that every step meets handshakes.
    const headers = { authorization: `Bearer ${token}`, connection: "close" };
    const { status, text } = await old.send(
      [...peers, front][n % 4].address,
      "PUT",
      `/v1/kv/default/${n}`,
      headers,
      "v",
      ca,
    );
    if (status !== 204) throw new Error(text);
  };
  const works = [0, 1].flatMap((at) => [
    (n) => clients[at].put(`k${n}`, n),
    (n) => clients[at].get(`k${n}`),
    () =>
      clients[at]
        .table("counts")
        .increment("n")
        .then(() => increments++),
    async () => {
      await clients[at + 2].transaction((tx) => void tx.table("counts").increment(`t${at}`), {
        idempotencyKey: `${rounds}`,
      });
      increments++;
    },
  ]);
  const done = works.concat(overHttp).map(() => 0);
  const loops = works.concat(overHttp).map(async (work, at) => {
    for (; !isOver; done[at]++) await work(rounds++).catch((error) => failures.push(error));
  });
  const loadGoesOn = async () => {
    const before = [...done];
    await expect
      .poll(() => done.every((count, at) => count > before[at] + 1), { ...PATIENTLY, interval: 5 })
      .toBe(true);
  };
  const roll = async (...files) => {
    install(...files);
    for (const running of [...peers, front]) {
      await running.reload();
      await loadGoesOn();
    }
  };

  await roll(old, [old, next], [old, next]);
  await roll(next, [old, next], [next, old]);
  const retired = clients;
  [token, clients] = [next.tokens.client, await clientsWith(next.tokens.client)];
  await loadGoesOn();
  await Promise.all(retired.map((db) => db.close()));
  await roll(next, [next], [next]);
  isOver = true;
  await Promise.all(loops);

  expect(failures).toEqual([]);
  const counts = await clients[1].table("counts").getMany(["n", "t0", "t1"]);
  expect(counts.reduce((sum, { value }) => sum + value, 0)).toBe(increments);
  await expect.poll(async () => (await clients[0].status()).healthy, PATIENTLY).toBe(true);
  await Promise.all(clients.map((db) => db.close()));
  for (const { address } of [...peers, front]) {
    await (await connect(address, next.as("admin"))).close();
    await expect(connect(address, { ...next.as("peer"), token: old.tokens.peer })).rejects.toThrow(
      /not in the secret file/,
    );
    await expect(connect(address, { ...old.as("peer"), token: next.tokens.peer })).rejects.toThrow(/not trusted/);
  }
});
