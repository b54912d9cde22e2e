// A fourth peer joins three: how long its share takes on an idle cluster, and what that does to requests under load.
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox, until } from "../test/e2e/harness.js";
import { anyKey, checkValue, measure, preload, VALUE } from "./versus/load.js";

const ITEMS = Number(process.argv[2] ?? 1_000_000);
/** Long enough to span several flushes, as the move does. */
const RESTING_SECONDS = 60;
const LIMIT_MS = 600_000;

const box = await Sandbox.open();
await box.cluster(3);
const db = await box.connect([0, 1, 2]);
await preload(ITEMS, (key) => db.put(key, VALUE));
await box.healthy([0, 1, 2]);
const request = async (): Promise<unknown> =>
  Math.random() < 0.5 ? db.put(anyKey(ITEMS), VALUE) : checkValue((await db.get(anyKey(ITEMS)))?.value);

/** From the start of the process until the cluster has settled, clean-up included. */
async function join(peer: number): Promise<string> {
  const start = performance.now();
  await box.start(peer, ["--join", box.address(0)]).prints("Serving");
  while (!(await db.cluster.progress()).settled) {
    if (performance.now() - start > LIMIT_MS) throw new Error("The join did not settle");
    await sleep(500);
  }
  const seconds = (performance.now() - start) / 1000;
  const { members } = await db.status();
  return `${seconds.toFixed(1)} s for ${members.find(({ address }) => address === box.address(peer))?.items} items`;
}

/** An open loop. Latency counts from when a request was due, so a stall cannot hide by holding requests back. */
async function p99While<T>(perSecond: number, work: Promise<T>): Promise<[number, T]> {
  const latencies: number[] = [];
  let isOver = false;
  const result = work.finally(() => {
    isOver = true;
  });
  const start = performance.now();
  for (let sent = 0; !isOver; await sleep(1)) {
    for (; start + (sent * 1000) / perSecond <= performance.now(); sent++) {
      const due = start + (sent * 1000) / perSecond;
      void request().then(() => latencies.push(performance.now() - due));
    }
  }
  return [Float64Array.from(latencies).sort()[Math.floor(latencies.length * 0.99)] as number, await result];
}

console.log(`Idle: ${await join(3)}`);
await db.cluster.leave(box.address(3));
await until("the fourth peer has left", () => !box.peers[3]?.running);
await box.healthy([0, 1, 2]);

const { perSecond: capacity } = await measure(request, 256, 8);
await sleep(3000);
const [resting] = await p99While(capacity / 4, sleep(RESTING_SECONDS * 1000));
const [moving, joined] = await p99While(capacity / 4, join(4));
console.log(`Under a quarter of ${Math.round(capacity)} requests a second, half of them puts: ${joined}`);
console.log(`p99: ${resting.toFixed(1)} ms at rest, ${moving.toFixed(1)} ms during, ${(moving / resting).toFixed(2)}×`);
await box.close();
