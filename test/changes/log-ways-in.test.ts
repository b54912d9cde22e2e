import superjson from "superjson";
import * as v from "valibot";
import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { call, expectError, sandbox } from "../server/peers.js";
import { eventsAt } from "./events.js";

const { keep, start } = sandbox();
const peer = await start();
const gateway = keep(await startGateway({ port: 0, join: peer.address }));
const db = keep(await connect(peer.address));
const WAYS = [
  { way: "peer", address: peer.address },
  { way: "gateway", address: gateway.address },
];

const stream = (address, path, headers = {}) => eventsAt(`http://${address}/v1/changes/${path}`, { headers });

test.each(WAYS)(
  "a client of a $way follows changes with a sort key, a schema and a codec",
  async ({ way, address }) => {
    const client = keep(await connect(address));
    const format = { schema: v.object({ at: v.date() }), codec: superjson };
    const table = await client.createTable(`dated-${way}`, { strong: true, sort: "number", changes: "1h", ...format });
    await table.put(["k", 1], { at: new Date(1) });
    await table.put(["k", 1], { at: new Date(2) });
    await db.table(table.name).put(["k", 2], "x".repeat(20_000));
    const feed = table.changes({ from: "start" });
    await feed.next();
    const { value: second } = await feed.next();
    expect(second).toMatchObject({ key: "k", sort: 1, value: { at: new Date(2) }, previous: { at: new Date(1) } });
    await expect(feed.next()).rejects.toMatchObject({ code: "invalid", key: ["k", 2] });
    const raw = table.changes({ cursor: second.cursor, raw: true });
    expect((await raw.next()).value).toMatchObject({ sort: 2, kind: "text", value: { length: 20_000 } });
    await raw.return();
    const controller = new AbortController();
    const waiting = table.changes({ signal: controller.signal }).next();
    controller.abort(new Error("Enough"));
    await expect(waiting).rejects.toThrow("Enough");
  },
);

test.each(WAYS)(
  "a $way sends changes as events, and resumes by Last-Event-ID even before the first",
  async ({ way, address }) => {
    const table = await db.createTable(way, { strong: true, changes: "1h" });
    const idle = await stream(address, way);
    const { id: begun, data } = await idle.nth(0);
    expect(data).toBeUndefined();
    idle.response.destroy();
    const posing = 'x\r\n\nevent: error\ndata: {"a": 1}\n\n';
    const { version } = await table.put("k", posing, { ttl: "1h" });
    await table.delete("k");
    const resumed = await stream(address, `${way}?from=now`, { "Last-Event-ID": begun });
    const put = await resumed.nth(1);
    const times = { time: expect.any(String), expiresAt: expect.any(String) };
    expect(put.data).toEqual({ type: "put", key: "k", version, cursor: put.id, kind: "text", value: posing, ...times });
    const rest = await stream(address, `${way}?cursor=${put.id}`);
    expect((await rest.nth(1)).data).toMatchObject({ type: "delete", previousKind: "text", previous: posing });
    const metrics = (await call(peer.address, "GET", "/metrics")).text;
    expect(metrics).toMatch(new RegExp(`^ringlet_change_log_bytes{table="${way}"} [1-9]`, "m"));
    expect(metrics).toContain(`ringlet_change_log_delay_seconds{table="${way}"} 0`);

    await db.alterTable(way, { changes: false });
    expect(await rest.nth(2)).toMatchObject({ event: "error", data: { error: { code: "expired" } } });
    expectError(await call(address, "GET", `/v1/changes/${way}?cursor=${put.id}`), 410, "expired", /switched off/);
  },
);

test("a bad request is an HTTP error", async () => {
  await db.createTable("kept", { strong: true, changes: "1h" });
  const ask = (path) => call(peer.address, "GET", `/v1/changes/${path}`);
  expectError(await ask("missing"), 404, "no-such-table", /no table "missing"/);
  expectError(await ask("default"), 400, "invalid", /keeps no log/);
  expectError(await ask("kept?from=yesterday"), 400, "invalid", /"start" or "now"/);
  expectError(await ask("kept?cursor=abc"), 400, "invalid", /damaged/);
});
