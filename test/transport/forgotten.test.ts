import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { launchPeer } from "../../src/server/start-peer.js";
import { WebSocketNetwork } from "../../src/transport/websocket.js";
import { sandbox } from "../server/peers.js";
import { simulate } from "../sim/cluster.js";

const { start, keep, newDir } = sandbox();

/** Passes connections on to an address. Those that it has forgotten stay open, and carry nothing. */
async function nat(address) {
  const pairs = [];
  const server = createServer({ noDelay: true }, (near) => {
    const far = connectTcp({ port: Number(address.split(":")[1]), host: "127.0.0.1", noDelay: true });
    for (const socket of [near, far]) socket.on("error", () => {});
    near.pipe(far).pipe(near);
    pairs.push([near, far]);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return keep({
    address: `127.0.0.1:${server.address().port}`,
    forget: () => {
      for (const socket of pairs.flat()) socket.unpipe().resume();
    },
    close: () => {
      server.close();
      for (const socket of pairs.flat()) socket.destroy();
    },
  });
}

const peer = await start();
const setUp = keep(await connect(peer.address));
await setUp.put("k", "v");
await setUp.createTable("counts", { strong: true });

const CALLS = [
  ["get", async (db) => (await db.get("k")).value, "v"],
  ["a large put", async (db) => typeof (await db.put("large", new Uint8Array(2 ** 20))).version, "string"],
  ["increment", (db, key) => db.table("counts").increment(key), 1],
  ["status", async (db) => (await db.status()).members.length, 1],
  ["listTables", async (db) => (await db.listTables()).length, 2],
];

test.each(CALLS)("%s succeeds on a client's forgotten connection", async (_, call, expected) => {
  const between = await nat(peer.address);
  const db = keep(await connect(between.address, { direct: false, timeout: "2s" }));
  between.forget();
  expect(await call(db, "client")).toBe(expected);
});

test("requests succeed when a gateway's connections on both sides are forgotten", async () => {
  const behind = await nat(peer.address);
  const gateway = keep(await startGateway({ join: [behind.address], port: 0 }));
  const before = await nat(gateway.address);
  // The two dead connections are found one after the other, so each gets the 2 s that one gets above.
  const db = keep(await connect(before.address, { timeout: "4s" }));
  for (const [, call, expected] of CALLS) {
    behind.forget();
    before.forget();
    expect(await call(db, "gateway")).toBe(expected);
  }
});

test("requests succeed when the data links between peers are forgotten", async () => {
  const nats = [];
  const startBehindNat = async (join) => {
    const network = new WebSocketNetwork();
    const dial = async (address, channel, timeoutMs) => {
      if (channel !== "data") return network.dial(address, channel, timeoutMs);
      const between = await nat(address);
      nats.push(between);
      return network.dial(between.address, channel, timeoutMs);
    };
    const launched = keep(await launchPeer({ dir: newDir(), port: 0, join }, { network: () => ({ dial }) }));
    await launched.serving;
    return launched;
  };
  const first = await startBehindNat([]);
  await startBehindNat([first.address]);
  const db = keep(await connect(first.address, { direct: false, timeout: "2s" }));
  await expect.poll(async () => (await db.status()).settled, { timeout: 40_000 }).toBe(true);
  const counts = await db.createTable("counts", { strong: true });
  for (const call of [() => db.put("k", 1), () => db.get("k"), () => counts.increment("k")]) {
    for (const between of nats) between.forget();
    await call();
  }
  expect((await counts.get("k")).value).toBe(1);
});

test("a call that changes nothing is never in doubt", async () => {
  const sim = await simulate({ seed: 1, peers: ["a"] });
  const calls = ["status", "hot", "plan", "progress", "previewRecovery"];
  for (const name of calls) {
    sim.network.heal();
    const db = await sim.run(sim.connect(name, ["a"]));
    sim.network.partition([name], ["a"]);
    await expect(sim.run(name in db ? db[name]() : db.cluster[name]())).rejects.toMatchObject({ code: "unavailable" });
  }
});
