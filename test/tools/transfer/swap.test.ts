import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { RingletError } from "../../../src/base/errors.js";
import { connect, startGateway } from "../../../src/index.js";
import { dropTableCall, swapTablesCall } from "../../../src/protocol/tables.js";
import { backUp } from "../../../src/tools/transfer/backup.js";
import { importItems } from "../../../src/tools/transfer/import.js";
import { restore } from "../../../src/tools/transfer/restore.js";
import { refusal, sandbox } from "../../server/peers.js";

const { keep, start } = sandbox();
const QUIET = { approve() {}, onProgress() {} };
const LOST = new RingletError("outcome-unknown", "No answer");

/** Two tables that were backed up holding "then", and that hold "now". */
async function story() {
  const { address } = await start();
  const db = keep(await connect([address]));
  const tables = [db, await db.createTable("t")];
  const pieces = [];
  for (const table of tables) await table.put("k", "then");
  await backUp(db, async (text) => void pieces.push(Buffer.from(text)), QUIET.onProgress);
  for (const table of tables) await table.put("k", "now");
  const state = async () => ({
    values: await Promise.all(tables.map(async (table) => (await table.get("k"))?.value)),
    items: (await db.status()).self.items,
  });
  const restorer = keep(await connect([address]));
  const ask = restorer.origin.ask.bind(restorer.origin);
  /** Puts `fault` in the place of one of the restorer's calls. It gets the means to send the call after all. */
  const breaking = (faults: Map<unknown, (send) => Promise<unknown>>) => {
    restorer.origin.ask = (call, request) => {
      const fault = request?.length === 0 ? undefined : faults.get(call);
      return fault ? fault(() => ask(call, request)) : ask(call, request);
    };
  };
  return {
    address,
    db,
    restorer,
    pieces,
    state,
    breaking,
    run: (input = pieces) => restore(restorer, Readable.from(input), QUIET),
  };
}

const UNCHANGED = { values: ["now", "now"], items: 2 };
const RESTORED = { values: ["then", "then"], items: 2 };

test("a swap that is repeated, and whose answers are lost, is reported as done", async () => {
  const { run, state, breaking } = await story();
  breaking(
    new Map([
      [
        swapTablesCall,
        (send) =>
          send()
            .then(send)
            .then(() => Promise.reject(LOST)),
      ],
    ]),
  );
  expect(await run()).toMatchObject({ items: 2 });
  expect(await state()).toEqual(RESTORED);
});

test("a swap that was reported as not done cannot arrive late", async () => {
  const { run, state, breaking } = await story();
  const delayed = [];
  breaking(new Map([[swapTablesCall, (send) => delayed.push(send) && Promise.reject(LOST)]]));
  await expect(run()).rejects.toMatchObject(refusal("unavailable", /No table was changed/));
  await expect(delayed[0]()).rejects.toThrow(/was dropped/);
  expect(await state()).toEqual(UNCHANGED);
});

test("a swap that cannot be settled is reported as unknown", async () => {
  const { run, breaking } = await story();
  breaking(new Map([swapTablesCall, dropTableCall].map((call) => [call, () => Promise.reject(LOST)])));
  await expect(run()).rejects.toMatchObject(refusal("outcome-unknown", /every table was restored or none/));
});

test("a table that is made anew just before the swap survives, and no other is swapped", async () => {
  const { db, run, state, breaking } = await story();
  const remake = async () => {
    await db.dropTable("t");
    await (await db.createTable("t")).put("k", "now");
  };
  breaking(new Map([[swapTablesCall, (send) => remake().then(send)]]));
  await expect(run()).rejects.toThrow(/Another table was named t/);
  expect(await state()).toEqual(UNCHANGED);
});

test("a table that gains items during the load needs approval too", async () => {
  const { db, restorer, pieces } = await story();
  await db.dropTable("t");
  await db.delete("k");
  const approve = async (names) => {
    if (names.length > 0) throw new Error(`Not ${names}`);
    await db.put("k", "late");
  };
  await expect(restore(restorer, Readable.from(pieces), { ...QUIET, approve })).rejects.toThrow(/Not default/);
  expect((await db.get("k"))?.value).toBe("late");
});

test("of two restores at once, the later wins whole", async () => {
  const { db, pieces, run, state, breaking } = await story();
  breaking(new Map([[swapTablesCall, (send) => restore(db, Readable.from(pieces), QUIET).then(send)]]));
  await expect(run()).rejects.toThrow(/another restore/);
  expect(await state()).toEqual(RESTORED);
});

test("a backup with no snapshot fails if a restore replaces a table, and does not mix the two", async () => {
  const { db, run } = await story();
  const write = async (text) => void (text.startsWith('{"table":"t"') && (await run()));
  await expect(backUp(db, write, QUIET.onProgress, { snapshot: false })).rejects.toThrow(/t was replaced/);
});

test("a backup through a gateway holds the tables that a restore replaces meanwhile", async () => {
  const { address, run } = await story();
  const db = keep(await connect(keep(await startGateway({ port: 0, join: [address] })).address));
  let file = "";
  const write = async (text) => {
    if (file === "") await run();
    file += text;
  };
  expect((await backUp(db, write, QUIET.onProgress)).asOf).toBeInstanceOf(Date);
  expect(file.match(/"value":"\w+"/g)).toEqual(['"value":"now"', '"value":"now"']);
});

test("a restore and many conflicts pass through a gateway", async () => {
  const { address, pieces, state } = await story();
  const db = keep(await connect(keep(await startGateway({ port: 0, join: [address] })).address));
  await restore(db, Readable.from(pieces), QUIET);
  expect(await state()).toEqual(RESTORED);
  const values = Array.from({ length: 250 }, (_, i) => i);
  const line = JSON.stringify({ key: "k", conflicts: values.map((value) => ({ value })) });
  await importItems(db, Readable.from([Buffer.from(line)]), { table: "t", format: "jsonl", numbers: [], ...QUIET });
  await expect(db.table("t").get("k")).rejects.toMatchObject({ values });
});
