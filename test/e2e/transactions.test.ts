import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "vitest";
import type { Database } from "../../src/client/index.js";
import { test } from "./fixtures.js";
import { ROOT, until } from "./harness.js";

const ACCOUNTS = Array.from({ length: 40 }, (_, at) => `account${at}`);
const SUM = 100 * ACCOUNTS.length;

async function sumOn(db: Database) {
  const items = await db.transaction((tx) => tx.table<number>("accounts").getMany(ACCOUNTS));
  return items.reduce((sum, item) => sum + (item?.value as number), 0);
}

test("transfers go on while each peer in turn is killed, and every audit and backup has the whole sum", async ({
  box,
}) => {
  await box.cluster(3);
  const clients = [await box.connect([0, 1, 2]), await box.connect([0, 1, 2])];
  const accounts = await clients[0].createTable("accounts", { strong: true });
  await accounts.putMany(ACCOUNTS.map((key) => [key, 100]));
  const done = { transfers: 0, audits: 0 };
  const faults: unknown[] = [];
  let isOver = false;
  const keep = async (kind: keyof typeof done, call: () => Promise<unknown>) => {
    for (; !isOver; done[kind]++) await call().catch((error) => faults.push(error));
  };
  const transfer = (db: Database) => {
    const at = Math.floor(Math.random() * 40);
    const keys = [ACCOUNTS[at], ACCOUNTS[(at + 1 + Math.floor(Math.random() * 39)) % 40]];
    return db.transaction(async (tx) => {
      const table = tx.table<number>("accounts");
      const items = await table.getMany(keys);
      for (const [side, key] of keys.entries()) table.put(key, (items[side]?.value as number) + (side ? 7 : -7));
    });
  };
  const callers = [
    ...[0, 1, 0, 1, 0, 1].map((at) => keep("transfers", () => transfer(clients[at]))),
    keep("audits", async () => expect(await sumOn(clients[1])).toBe(SUM)),
  ];
  const flows = () => {
    const from = { ...done };
    return until(
      "calls flow",
      () => faults.length > 0 || (done.transfers > from.transfers + 50 && done.audits > from.audits + 2),
    );
  };
  let backup = "";
  for (const peer of [0, 1, 2]) {
    await flows();
    await box.peers[peer].kill();
    await flows();
    if (peer === 1) backup = (await box.ringlet("backup", "-", "--peer", box.address(0))).stdout;
    box.start(peer);
    await until("it serves", async () => (await clients[0].status()).members.every(({ stoppable }) => stoppable));
  }
  isOver = true;
  await Promise.all(callers);
  expect(faults).toEqual([]);

  await clients[0].dropTable("accounts");
  const restored = await box.launch(["restore", "-", "--yes", "--peer", box.address(0)], { input: backup }).done;
  expect(restored.code, restored.stderr).toBe(0);
  expect(await sumOn(clients[0])).toBe(SUM);
  expect((await accounts.getMany(ACCOUNTS)).some((item) => item?.value !== 100)).toBe(true);

  // A client that is killed between its prepares and its commit.
  const script = `
    const { connect } = await import(${JSON.stringify(pathToFileURL(join(ROOT, "dist/client/index.js")))});
    const db = await connect(${JSON.stringify(box.address(0))});
    const { links } = db.origin, { call } = links;
    links.call = (...args) => args[1].name === "transaction-commit" ? console.log("prepared") : call.apply(links, args);
    await db.transaction((tx) => ["ada", "bob"].forEach((key) => tx.table("accounts").put(key, "never")));`;
  const mortal = box.spawn(process.execPath, ["--input-type=module", "-e", script]);
  await mortal.prints("prepared");
  await mortal.kill();
  const aborted = async () =>
    (await clients[0].status()).members.reduce((sum, m) => sum + (m.transactions?.aborted ?? 0), 0);
  const before = await aborted();
  expect(await accounts.getMany(["ada", "bob"])).toEqual([undefined, undefined]);
  // The reads did not wait for the intents to go.
  expect(await aborted()).toBe(before);
  await accounts.put("ada", 1, { timeout: "2s" });
  await until("the other intent goes unasked", async () => (await aborted()) === before + 2);
  expect(await accounts.get("bob")).toBeUndefined();
});
