import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startCluster, type TestCluster } from "../../../src/tools/testing/index.js";
import { isRunning } from "./processes.js";

const impatient = { timeout: "500ms", retryFor: "100ms" };
const eventually = { timeout: 30_000 };

describe("a test cluster", () => {
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await startCluster({ peers: 3 });
  });
  afterEach(async () => {
    await cluster.heal();
    await cluster.waitUntilHealthy();
    expect(cluster.crashes).toEqual([]);
  });
  afterAll(() => cluster.close());

  test("keeps its data and addresses through kill -9 of every peer", async () => {
    const { addresses } = cluster;
    const pids = cluster.peers.map(({ pid }) => pid as number);
    await cluster.db.put("kept", "figs");
    await Promise.all(addresses.map((address) => cluster.kill(address)));
    expect(pids.filter(isRunning)).toEqual([]);
    await Promise.all(addresses.map((address) => cluster.restart(address)));
    await cluster.waitUntilHealthy();
    expect(await (await fetch(`http://${addresses[2]}/v1/kv/default/kept`)).text()).toBe("figs");
  });

  test("a partition holds a client in with its peer, and the majority carries on", async () => {
    const minority = await cluster.connect({ beside: 0, ...impatient });
    const majority = await cluster.connect({ beside: 1 });
    cluster.partition([0]);
    await majority.put("split", "new");
    await expect(minority.get("split")).rejects.toMatchObject({ code: "unavailable" });
    expect(await cluster.storedRecord(0, "default", "split")).toBeUndefined();
    await cluster.heal();
    await expect.poll(() => cluster.storedRecord(0, "default", "split"), eventually).toBeDefined();
  });

  test("a frozen peer is not healthy, and costs no request", async () => {
    cluster.freeze((await cluster.db.where("cold")).replicas[0] ?? 0);
    await cluster.db.put("cold", "ice");
    await expect(cluster.waitUntilHealthy("1ms")).rejects.toThrow("frozen");
  });

  test("a skewed clock is the one that reckons expiry", async () => {
    await Promise.all(cluster.peers.map((peer) => cluster.skew(peer, "-1d")));
    await cluster.db.put("brief", "x", { ttl: "1h" });
    expect(await cluster.db.get("brief")).toBeDefined();
    await cluster.heal();
    expect(await cluster.db.get("brief")).toBeUndefined();
  });

  test("refuses what makes no sense", async () => {
    await expect(cluster.kill(9)).rejects.toThrow("no peer 9");
    expect(() => cluster.partition([0], [0, 1])).toThrow("no peer in common");
    await expect(startCluster({ peers: 0 })).rejects.toMatchObject({ code: "invalid" });
    await expect(startCluster({ pears: 3 } as never)).rejects.toThrow('Unknown option "pears"');
  });
});

test("close leaves no process and no folder", async () => {
  const cluster = await startCluster({ peers: 1 });
  const pid = cluster.peers[0]?.pid as number;
  cluster.freeze(0);
  await cluster.close();
  expect([isRunning(pid), existsSync(cluster.dir)]).toEqual([false, false]);
});

test("kill -9 of its owner leaves no process, not even a frozen one, and no folder", async () => {
  const script = `
    import { startCluster } from "ringlet/testing";
    const cluster = await startCluster({ peers: 1 });
    cluster.freeze(0);
    console.log(JSON.stringify({ dir: cluster.dir, pid: cluster.peers[0].pid }));`;
  const owner = spawn(process.execPath, ["--input-type=module", "-e", script], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void owner.kill("SIGKILL"));
  const { dir, pid } = JSON.parse((await once(createInterface(owner.stdout), "line"))[0]);
  expect([isRunning(pid), existsSync(dir)]).toEqual([true, true]);
  owner.kill("SIGKILL");
  await expect.poll(() => [isRunning(pid), existsSync(dir)], eventually).toEqual([false, false]);
});
