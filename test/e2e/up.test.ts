import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect } from "vitest";
import { expectRefusal, expectStored, items, test } from "./fixtures.js";
import { answers, type Sandbox, statusAt, until } from "./harness.js";

const allGone = (box: Sandbox, peers: number[]) =>
  until("every peer has gone", async () => !(await Promise.all(peers.map(box.address).map(answers))).includes(true));

test("five peers hold each key exactly three times, and any peer reads what another wrote", async ({ box }) => {
  const { pids } = await box.up("--peers", "5");
  const all = [0, 1, 2, 3, 4];
  const statuses = await Promise.all(all.map((peer) => statusAt(box.address(peer))));
  expect(statuses.map(({ self, settled }) => [self.pid, settled])).toEqual(pids.map((pid) => [pid, true]));

  const clients = await Promise.all(all.map(box.via));
  for (const peer of all) await clients[peer].putMany(items(`via ${peer}`, 600), { w: 3 });
  for (const peer of all) await expectStored(clients[(peer + 2) % 5], items(`via ${peer}`, 600));

  const ring = await Promise.all(all.flatMap((p) => items(`via ${p}`, 600)).map(([key]) => clients[0].where(key)));
  expect(new Set(ring.map(({ replicas }) => new Set(replicas.map(({ id }) => id)).size))).toEqual(new Set([3]));
  for (const { self } of await Promise.all(all.map((peer) => statusAt(box.address(peer))))) {
    expect(self.items).toBe(ring.filter(({ replicas }) => replicas.some(({ id }) => id === self.id)).length);
  }
});

test("what it suggests works, and it outlives a peer that dies", async ({ box }) => {
  const { run, pids } = await box.up();
  const suggestions = () => run.stdout.match(/(?<=^ {2})node .*/gm) ?? [];
  const outputs = [];
  for (const line of suggestions())
    outputs.push(await box.spawn("sh", ["-c", line], { env: { RINGLET_PEER: "" } }).done);
  expect(outputs.map(({ code }) => code)).toEqual([0, 0, 0]);
  expect(outputs[1].stdout).toBe("hello");

  process.kill(pids[0], "SIGKILL");
  await run.prints("To bring it back");
  expect(run.stdout).toContain(`${box.address(0)} (pid ${pids[0]}) is down. It was killed by SIGKILL`);
  await box.seesDead(1, 0);
  expect((await box.ringlet("get", "greeting", "--peer", box.address(1))).stdout).toBe("hello");

  box.spawn("sh", ["-c", suggestions()[3]]);
  await box.healthy([0, 1, 2]);
  expect(run.running).toBe(true);
});

test("it stops its peers however it ends, and resumes with its data", async ({ box }) => {
  let { run, pids } = await box.up("--peers", "2");
  await box.ringlet("put", "kept", "safe");
  const { cluster } = await statusAt(box.address(0));
  // As Ctrl-C does, this signals the peers too.
  expect(await run.killGroup("SIGINT")).toMatchObject({ code: 0, stderr: "" });
  expect(run.stdout).not.toContain("is down");
  await allGone(box, [0, 1]);

  ({ run, pids } = await box.up("--peers", "3"));
  process.kill(pids[2], "SIGSTOP");
  expect((await run.kill("SIGTERM")).code).toBe(0);
  await allGone(box, [0, 1, 2]);

  ({ run, pids } = await box.up("--peers", "1"));
  expect(pids).toHaveLength(3);
  expect(run.stderr).toMatch(/holds 3 peers.* leave /);
  await run.kill("SIGKILL");
  await allGone(box, [0, 1, 2]);

  await box.launch(["up"]).prints(box.address(2));
  expect((await statusAt(box.address(2))).cluster).toBe(cluster);
  expect((await box.ringlet("get", "kept")).stdout).toBe("safe");
});

test("it resumes on other ports", async ({ box }) => {
  const { run } = await box.up();
  await box.ringlet("put", "kept", "safe");
  await run.kill("SIGTERM");
  await box.up("--port", box.port(10));
  await box.healthy([10, 11, 12]);
  expect((await box.ringlet("get", "kept", "--peer", box.address(12))).stdout).toBe("safe");
});

test("a port in use is named before anything starts", async ({ box }) => {
  const squatter = createServer().listen(Number(box.port(1)), "127.0.0.1");
  await once(squatter, "listening");
  const result = await box.ringlet("up", "--port", box.port(0));
  squatter.close();
  expectRefusal(result, 3, new RegExp(`${box.address(1)}.*in use.*--port`));
  expect(existsSync(box.path(".ringlet"))).toBe(false);
});

test("a peer that cannot start takes the others down, with its reason", async ({ box }) => {
  const { run } = await box.up("--peers", "2");
  await run.kill("SIGTERM");
  writeFileSync(box.path(".ringlet/peer-2/ringlet-format"), "99\n");
  expectRefusal(await box.ringlet("up"), 3, /peer-2 .* did not start.*format 99.*upgrade/);
  expect(await answers(box.address(0))).toBe(false);
});
