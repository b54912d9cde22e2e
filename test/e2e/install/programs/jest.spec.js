const { mkdtempSync } = require("node:fs");
const { startPeer, RingletError } = require("ringlet");
const { connect } = require("ringlet/client");
const { startCluster } = require("ringlet/testing");

jest.setTimeout(60_000);

async function expectWorks(db) {
  const document = { list: [1, { deep: true }] };
  // Node's own functions return objects of the realm outside the test's.
  await db.put("foreign", structuredClone(document));
  await db.put("bytes", Buffer.from([1, 2]));
  expect((await db.get("foreign")).value).toStrictEqual(document);
  expect((await db.get("bytes")).value).toStrictEqual(new Uint8Array([1, 2]));
  const table = await db.createTable("tasks", { sort: "number", strong: true });
  await table.put(["a", 1], document);
  expect(await table.query("a").toArray()).toMatchObject([{ sort: 1, value: document }]);
  await expect(table.put(["a", 1], 0, { ifAbsent: true })).rejects.toBeInstanceOf(RingletError);
}

test("a client", async () => {
  const db = await connect(process.env.RINGLET_PEER);
  await expectWorks(db);
  await db.close();
});

test("a peer", async () => {
  const peer = await startPeer({ dir: mkdtempSync("peer-"), port: 0 });
  const db = await connect(peer.address);
  await expectWorks(db);
  expect((await fetch(`http://${peer.address}/metrics`)).status).toBe(200);
  await db.close();
  await peer.close();
});

test("a test cluster", async () => {
  const cluster = await startCluster({ peers: 1 });
  await expectWorks(cluster.db);
  await cluster.close();
});
