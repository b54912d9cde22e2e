// Times `ringlet backup` on three peers, as a snapshot and by listing, of a quorum table and then of a strong one.
import { Sandbox } from "../test/e2e/harness.js";

const ITEMS = Number(process.argv[2] ?? 100_000);
const RUNS = 3;
const BATCH = 10_000;
const rowOf = (i: number) => ({ id: `user:${i}`, name: `Customer number ${i}`, city: "Lisbon", note: "n".repeat(30) });

const box = await Sandbox.open();
await box.cluster(3);
const db = await box.connect([0]);

async function medianMs(...flags: string[]): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now();
    const { code, stdout, stderr } = await box.ringlet("backup", "all.backup", "--overwrite", "--json", ...flags);
    times.push(performance.now() - start);
    if (code !== 0 || JSON.parse(stdout).items !== ITEMS) throw new Error(stdout + stderr);
  }
  return Math.round(times.sort((a, b) => a - b)[RUNS >> 1] as number);
}

for (const strong of [false, true]) {
  const table = await db.createTable("items", { strong });
  for (let from = 0; from < ITEMS; from += BATCH) {
    const numbers = Array.from({ length: Math.min(BATCH, ITEMS - from) }, (_, i) => from + i);
    await table.putMany(numbers.map((i) => [`user:${i}`, rowOf(i)]));
  }
  const [listed, cut] = [await medianMs("--no-snapshot"), await medianMs()];
  console.log(`${ITEMS} items, ${strong ? "strong" : "quorum"}: ${cut} ms as a snapshot, ${listed} ms by listing`);
  await db.dropTable("items");
}
await box.close();
