// Transfers between two keys on Ringlet and on etcd, in turn. Each reads both keys, and writes both if neither has changed.
import { Command } from "commander";
import type { Etcd3 } from "etcd3";
import type { Database } from "../dist/client/index.js";
import { positiveNumber, wholeNumber } from "../src/cli/flags.js";
import { closedLoop, forEachIndex, type Request } from "../src/tools/bench/closed-loop.js";
import { describeFailures } from "../src/tools/bench/measurement.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, reportFault, verdict } from "./markdown.js";
import { startEtcd } from "./versus/etcd.js";
import { startRinglet } from "./versus/ringlet.js";

const ACCOUNTS = 10_000;
const TARGET = 1.5;
/** `keys` is how many of the accounts the callers choose from. */
const LOADS = [
  { name: "256 callers, 10,000 keys", callers: 256, keys: ACCOUNTS },
  { name: "16 callers, the same 2 keys", callers: 16, keys: 2 },
  { name: "1 caller", callers: 1, keys: ACCOUNTS },
];

interface Bank {
  readonly name: string;
  transfer(from: string, to: string): Promise<unknown>;
  sum(): Promise<number>;
}

const { seconds, runs, warmUp } = new Command("npm run bench:transactions --")
  .option("--seconds <n>", "of each run", positiveNumber, 3)
  .option("--runs <n>", "of each cell", wholeNumber(1, 99), 3)
  // On few cores, four Node processes take this long to compile their code, and to do so again after their first flush.
  .option("--warm-up <n>", "seconds for each system", positiveNumber, 20)
  .parse()
  .opts<{ seconds: number; runs: number; warmUp: number }>();

const keyOf = (index: number): string => `account${index}`;
const banks = [await ringletBank(await startRinglet()), await etcdBank(await startEtcd())];
const rows: string[][] = [];
const ratios: number[] = [];
for (const bank of banks) await closedLoop(requestOf(bank, ACCOUNTS, []), { callers: 256, durationMs: warmUp * 1000 });
for (const { name, callers, keys } of LOADS) {
  const cells = banks.map((bank) => ({ bank, rates: [] as number[], served: new Array<number>(callers).fill(0) }));
  for (let run = 0; run < runs; run++) {
    for (const { bank, rates, served } of cells) {
      const measured = await closedLoop(requestOf(bank, keys, served), { callers, durationMs: seconds * 1000 });
      for (const failure of describeFailures(measured)) reportFault(`On ${bank.name}, ${failure}`);
      rates.push(measured.perSecond);
    }
  }
  for (const { bank, rates, served } of cells) {
    const fairness = `${figure(Math.min(...served))}–${figure(Math.max(...served))}`;
    rows.push([name, bank.name, ...medianAndSpread(rates), fairness]);
  }
  const [ours = 0, theirs = 1] = cells.map(({ rates }) => rates.toSorted((a, b) => a - b)[runs >> 1]);
  ratios.push(ours / theirs);
}
for (const { name, sum } of banks) if ((await sum()) !== 0) reportFault(`The accounts on ${name} do not add up`);
printMarkdownTable(["Load", "System", "A second", "Spread", "Made by each caller"], rows);
printParagraph(
  `Ringlet ÷ etcd, in the order above: ${ratios.map((ratio) => `${figure(ratio, 2)}×`).join(", ")}.`,
  verdict(`At least ${TARGET}× with 256 callers`, (ratios[0] as number) >= TARGET),
);
process.exit();

function requestOf(bank: Bank, keys: number, served: number[]): Request {
  return async (caller) => {
    const from = Math.floor(Math.random() * keys);
    const to = (from + 1 + Math.floor(Math.random() * (keys - 1))) % keys;
    await bank.transfer(keyOf(from), keyOf(to));
    served[caller] = (served[caller] ?? 0) + 1;
  };
}

async function ringletBank(db: Database): Promise<Bank> {
  const table = await db.createTable<number>("accounts", { strong: true });
  await table.putMany(Array.from({ length: ACCOUNTS }, (_, index) => [keyOf(index), 0]));
  return {
    name: "Ringlet",
    transfer: (from, to) =>
      db.transaction(async (tx) => {
        const accounts = tx.table(table);
        const [source, target] = await accounts.getMany([from, to]);
        accounts.put(from, (source?.value as number) - 1);
        accounts.put(to, (target?.value as number) + 1);
      }),
    async sum() {
      let sum = 0;
      for await (const { value } of table.scan()) sum += value as number;
      return sum;
    },
  };
}

/** The fewest calls that etcd allows: one for both reads, and a failed commit brings the new values. */
async function etcdBank(etcd: Etcd3): Promise<Bank> {
  await forEachIndex(ACCOUNTS, { callers: 256 }, (index) => etcd.put(keyOf(index)).value(0).exec());
  return {
    name: "etcd",
    async transfer(from, to) {
      const keys = [from, to].map((key) => Buffer.from(key));
      const reads = keys.map((key) => ({ request_range: { key } }));
      for (
        let reply = await etcd.kv.txn({ success: reads }), isFirst = true;
        isFirst || !reply.succeeded;
        isFirst = false
      ) {
        const items = reply.responses.flatMap(({ response_range }) => response_range.kvs);
        reply = await etcd.kv.txn({
          compare: items.map(({ key, mod_revision }) => ({ key, target: "Mod", result: "Equal", mod_revision })),
          success: items.map(({ key, value }, at) => ({
            request_put: { key, value: Buffer.from(String(Number(value) + (at === 0 ? -1 : 1))) },
          })),
          failure: reads,
        });
      }
    },
    sum: async () => Object.values(await etcd.getAll().numbers()).reduce((sum, value) => sum + value, 0),
  };
}
