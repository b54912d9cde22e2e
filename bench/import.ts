// Times `ringlet import` of a CSV file against the client's own puts of the same rows, on three peers.
import { createWriteStream, readFileSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { forEachIndex } from "../src/tools/bench/closed-loop.js";
import { Sandbox } from "../test/e2e/harness.js";

const ROWS = Number(process.argv[2] ?? 1_000_000);
const CALLERS = 256;
const rowOf = (i: number) => ({ id: `user:${i}`, name: `Customer number ${i}`, city: "Lisbon", note: "n".repeat(30) });

const box = await Sandbox.open();
await pipeline(
  function* () {
    yield "id,name,city,note\n";
    for (let i = 0; i < ROWS; i++) yield `${Object.values(rowOf(i)).join()}\n`;
  },
  createWriteStream(box.path("rows.csv")),
);

// Each gets a cluster of its own, as the second would otherwise write into a fuller store.
async function timed(run: (box: Sandbox) => Promise<unknown>): Promise<number> {
  const cluster = await Sandbox.open();
  await cluster.cluster(3);
  const start = performance.now();
  await run(cluster);
  const rate = ROWS / ((performance.now() - start) / 1000);
  const { self } = await (await cluster.connect([0])).status();
  if (self.items < ROWS * 0.99) throw new Error(`Only ${self.items} rows were stored`);
  await cluster.close();
  return rate;
}

const puts = await timed(async (cluster) => {
  const db = await cluster.connect([0]);
  await forEachIndex(ROWS, { callers: CALLERS }, (i) => db.put(`user:${i}`, rowOf(i)));
});

const residentMiB: number[] = [];
const imported = await timed(async (cluster) => {
  const run = cluster.launch(["import", box.path("rows.csv")]);
  const sample = () => {
    const kib =
      run.child.exitCode === null && /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${run.child.pid}/status`, "utf8"));
    if (kib) residentMiB.push(Math.round(Number(kib[1]) / 1024));
  };
  const sampler = setInterval(sample, 500);
  const { code, stderr } = await run.done;
  clearInterval(sampler);
  if (code !== 0) throw new Error(stderr);
});
await box.close();

const quarters = [0.25, 0.5, 0.75, 0.999].map((part) => residentMiB[Math.floor(residentMiB.length * part)]);
console.log(`Client puts: ${Math.round(puts)} a second`);
console.log(`Import: ${Math.round(imported)} rows a second, ${(imported / puts).toFixed(2)}× that`);
console.log(`The importer's memory at each quarter of the file: ${quarters.join(", ")} MiB`);
