// What a conditional decrement of one hot item costs, against `increment`, on three processes and in one run.
// Options: `--seconds N` for each turn (3), and `--port P` for the first of three ports.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { connect } from "../dist/client/index.js";
import { printTable } from "../src/cli/terminal.js";
import { Server } from "./local-cluster.js";
import { median } from "./targets.js";
import { eventually, freePorts, scratchDirectory } from "./versus/servers.js";

const CALLERS = 256;
const TURNS = 3;
const STOCK = 1e9;
const LEAST_SHARE = 0.5;

const { values } = parseArgs({ options: { seconds: { type: "string", default: "3" }, port: { type: "string" } } });
const ports = values.port ? [0, 1, 2].map((at) => Number(values.port) + at) : await freePorts(3);
const dir = scratchDirectory();
const peers = ports.map((port) => new Server(join(dir, `peer-${port}`), port));
for (const [at, peer] of peers.entries()) peer.start(at === 0 ? [] : [`--join=127.0.0.1:${ports[0]}`]);
const db = await eventually(() => connect(peers.map(({ address }) => address)));
await eventually(async () => {
  const { settled, members } = await db.status();
  if (!settled || members.length < 3) throw new Error("The cluster did not settle");
});

const stock = await db.createTable<number | { left: number; [field: string]: unknown }>("stock", { strong: true });
const item = { sku: "guitar-1959", name: "Sunburst guitar", price: 1299.5, tags: ["electric", "used"], left: STOCK };
await stock.putMany([
  ["count", STOCK],
  ["bounded", STOCK],
  ["item", item],
]);
const ways = [
  { name: "increment", key: "count", sell: () => stock.increment("count", -1) },
  { name: "increment with min", key: "bounded", sell: () => stock.increment("bounded", -1, { min: 0 }) },
  {
    name: "patch with if",
    key: "item",
    sell: () => stock.patch("item", { add: { left: -1 } }, { if: { left: { gte: 1 } } }),
  },
].map((way) => ({ ...way, rates: [] as number[], sold: 0 }));

/** The ways take turns, so that a drift in the machine's speed falls on all. The first turn only warms up. */
for (let turn = 0; turn <= TURNS; turn++) {
  for (const way of ways) {
    const [startedAt, before] = [performance.now(), way.sold];
    const caller = async (): Promise<void> => {
      for (; performance.now() - startedAt < 1000 * Number(values.seconds); way.sold++) await way.sell();
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    if (turn > 0) way.rates.push((1000 * (way.sold - before)) / (performance.now() - startedAt));
  }
}

const rows: (string | number)[][] = [["", "CALLS A SECOND", "OF INCREMENT", "TARGET"]];
for (const { name, key, rates, sold } of ways) {
  const value = (await stock.get(key))?.value;
  const left = typeof value === "number" ? value : value?.left;
  if (left !== STOCK - sold) throw new Error(`${name} sold ${sold} of ${STOCK}, and ${left} are left`);
  const share = median(rates) / median(ways[0]?.rates ?? []);
  if (share < LEAST_SHARE) process.exitCode = 1;
  const verdict = key === "count" ? "" : `${LEAST_SHARE}: ${share < LEAST_SHARE ? "MISSED" : "met"}`;
  rows.push([name, Math.round(median(rates)), share.toFixed(2), verdict]);
}
printTable(rows);
await db.close();
await Promise.all(peers.map((peer) => peer.stop()));
