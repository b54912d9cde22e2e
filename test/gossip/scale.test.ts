import { expect, test } from "vitest";
import { seededRandom } from "../../src/base/random.js";
import { GOSSIP_MS } from "../../src/base/timings.js";
import { Swim } from "../../src/gossip/swim.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";

const HOP_MS = 50;
/** A peer that sees a later epoch asks for the map and gets it. */
const FETCH_MS = 2 * HOP_MS;

/** SWIM alone, on a network that carries objects and, as links do, the sender's epoch. */
async function measure(size: number) {
  const scheduler = new Scheduler();
  const random = seededRandom(size);
  const addresses = new Map(Array.from({ length: size }, (_, at) => [`p${at}`, `p${at}:1`]));
  const informed = new Set<string>();
  const mourners = new Set<string>();
  let messages = 0;
  let falseDeaths = 0;
  const peers = new Map<string, { swim: Swim; process: SimProcess }>();
  const inform = (id: string) => {
    if (!informed.has(id)) peers.get(id).swim.spreadNews();
    informed.add(id);
  };
  for (const [id, address] of addresses) {
    const process = new SimProcess(scheduler, id);
    const swim: Swim = new Swim({ id, address, release: "1.0.0" }, process, random, {
      send(to, message) {
        messages++;
        const receiver = peers.get(to);
        receiver.process.after(HOP_MS, () => receiver.swim.receive(message));
        if (informed.has(id) && !informed.has(to)) scheduler.after(HOP_MS + FETCH_MS, () => inform(to));
      },
      disconnect() {},
      changed(peer, before) {
        if (!before || swim.roster.mayBeAlive(peer)) return;
        if (peer === "p1") mourners.add(id);
        else falseDeaths++;
      },
    });
    swim.setMembers(addresses);
    peers.set(id, { swim, process });
  }
  const roundsUntil = async (condition: () => boolean) => {
    const start = scheduler.time;
    await scheduler.until(condition, 20_000);
    return (scheduler.time - start) / GOSSIP_MS.round;
  };
  for (const { swim } of peers.values()) swim.start();
  await scheduler.advance(1000);
  messages = 0;
  await scheduler.advance(3000);
  const messagesPerSecond = messages / size / 3;
  inform("p0");
  const epochRounds = await roundsUntil(() => informed.size === size);
  peers.get("p1").process.freeze();
  const deathRounds = await roundsUntil(() => mourners.size === size - 1);
  return { size, messagesPerSecond, epochRounds, deathRounds, falseDeaths };
}

test("from 10 to 1,000 peers, messages a peer stay flat and news takes rounds that grow as log n", async () => {
  const rows = [await measure(10), await measure(100), await measure(1000)];
  console.table(rows);
  for (const { size, messagesPerSecond, epochRounds, deathRounds, falseDeaths } of rows) {
    expect(messagesPerSecond).toBeGreaterThan(7);
    expect(messagesPerSecond).toBeLessThan(9);
    expect(epochRounds).toBeLessThan(2 * Math.log10(size));
    expect(deathRounds).toBeLessThan(8 + 5 * Math.log10(size));
    expect(falseDeaths).toBe(0);
  }
});
