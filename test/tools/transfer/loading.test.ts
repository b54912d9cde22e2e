import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { connect } from "../../../src/index.js";
import { backUp } from "../../../src/tools/transfer/backup.js";
import { importItems } from "../../../src/tools/transfer/import.js";
import { restore } from "../../../src/tools/transfer/restore.js";
import { sandbox } from "../../server/peers.js";
import { credentialsIn } from "../../server/security/fixtures.js";

const { newDir, keep, start } = sandbox();

async function importer() {
  const db = keep(await connect([(await start()).address]));
  const load = (text: string, options) =>
    importItems(db, Readable.from([Buffer.from(text)]), { format: "csv", numbers: [], onProgress() {}, ...options });
  return { db, load };
}

test("a restore that its token cannot finish destroys nothing", async () => {
  const dir = newDir();
  const { options, as } = credentialsIn(dir);
  const db = keep(await connect([(await start(options)).address], as("client")));
  const pieces = [];
  await db.put("k", "then");
  await backUp(
    db,
    async (text) => void pieces.push(Buffer.from(text)),
    () => {},
  );
  await db.put("k", "now");
  await expect(restore(db, Readable.from(pieces), { approve() {}, onProgress() {} })).rejects.toThrow(/admin token/);
  expect((await db.get("k"))?.value).toBe("now");
});

test("a number sort key is read like any number of its file", async () => {
  const { db, load } = await importer();
  const table = await db.createTable("t", { sort: "number" });
  await expect(load("id;at\na;1.234\n", { table: "t", sort: "at" })).rejects.toThrow(/thousands or a fraction/);
  await load("id;at\na;1,5\n", { table: "t", sort: "at" });
  expect((await table.query("a").toArray()).map(({ sort }) => sort)).toEqual([1.5]);
});

test("progress follows the rows that are stored, not the bytes that are read", async () => {
  const { load } = await importer();
  const text = `id\n${Array.from({ length: 2000 }, (_, i) => `${1000 + i}\n`).join("")}`;
  const gaps = [];
  await load(text, { table: "default", onProgress: (rows, bytes) => gaps.push(bytes / text.length - rows / 2000) });
  expect(gaps.length).toBeGreaterThan(0);
  for (const gap of gaps) expect(gap).toBeCloseTo(0);
});
