import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { launchPeer } from "../../src/server/start-peer.js";
import { call, sandbox } from "./peers.js";

const { newDir, keep, start } = sandbox();
const PATIENCE = { timeout: 30_000 };
const portOf = ({ address }) => Number(address.split(":")[1]);

async function expectReadiness({ address }, cause = undefined, headers = {}) {
  const probe = async () => (await call(address, "GET", "/v1/ready")).text;
  await expect.poll(probe, PATIENCE).toMatch(cause ?? /"ready":true/);
  expect((await call(address, "GET", "/v1/live")).status).toBe(200);
  if (!cause) return;
  expect((await call(address, "GET", "/v1/ready")).status).toBe(503);
  expect((await call(address, "GET", "/metrics", { headers })).text).toMatch(/^ringlet_ready 0$/m);
}

test("a peer and a gateway are ready only while they reach a majority, from a cold start too", async () => {
  const dirs = [newDir(), newDir(), newDir()];
  const peers = [await start({ dir: dirs[0] })];
  for (const dir of dirs.slice(1)) peers.push(await start({ dir, join: peers[0].address }));
  const db = keep(await connect(peers[0].address));
  await expect.poll(async () => (await db.status()).healthy, PATIENCE).toBe(true);
  const gateway = keep(await startGateway({ port: 0, join: peers[0].address }));

  await peers[2].close();
  await expectReadiness(peers[0]);
  await expectReadiness(gateway);
  await peers[1].close();
  await expectReadiness(peers[0], /majority/);
  await expectReadiness(gateway, /No peer .* is ready/);
  await peers[0].close();
  await expectReadiness(gateway, /reaches no peer/);

  const first = await start({ dir: dirs[0], port: portOf(peers[0]) });
  await expectReadiness(first, /majority/);
  const second = await start({ dir: dirs[1], port: portOf(peers[1]) });
  for (const process of [first, second, gateway]) await expectReadiness(process);
});

test("the StatefulSet starts and names its peers without waiting for any to be ready", () => {
  const manifest = readFileSync(new URL("../../deploy/kubernetes.yaml", import.meta.url), "utf8");
  expect(manifest).toMatch(/^ +podManagementPolicy: Parallel$/m);
  expect(manifest).toMatch(/^ +publishNotReadyAddresses: true$/m);
  expect(manifest).toMatch(/livenessProbe:\s+httpGet: \{ path: \/v1\/live,/);
});

test("a rollout waits by means that every Kubernetes obeys, and a pod has time to become stoppable", () => {
  const manifest = readFileSync(new URL("../../deploy/kubernetes.yaml", import.meta.url), "utf8");
  expect(manifest).toMatch(/readinessProbe:[\s\S]*?initialDelaySeconds: 30[\s\S]*?livenessProbe:/);
  const [waitMinutes, drain, grace] = [
    /preStop:[\s\S]*?--wait stoppable .*--timeout (\d+)m/,
    /RINGLET_DRAIN, value: (\d+)s/,
    /terminationGracePeriodSeconds: (\d+)/,
  ].map((pattern) => Number(pattern.exec(manifest)?.[1]));
  expect(grace).toBeGreaterThan(60 * waitMinutes + drain + 4);
});

test("a peer that cannot store a new map is not ready, and serves the new table over HTTP", async () => {
  const first = await start();
  await start({ join: first.address });
  const full = keep(await launchPeer({ dir: newDir(), port: 0, join: first.address }));
  await full.serving;
  const db = keep(await connect(first.address));
  await expect.poll(async () => (await db.status()).healthy, PATIENCE).toBe(true);
  const gateway = keep(await startGateway({ port: 0, join: full.address }));
  const { writeState } = full.store;
  full.store.writeState = () => Promise.reject(new Error("ENOSPC: no space left on device"));

  await (await db.createTable("late")).put("k", "stored");
  await expectReadiness(full, /disk/);
  for (const { address } of [full, gateway]) expect((await call(address, "GET", "/v1/kv/late/k")).text).toBe("stored");
  expect((await call(full.address, "GET", "/metrics")).text).toMatch(/^ringlet_healthy 0$/m);
  full.store.writeState = writeState;
  await expectReadiness(full);
});

test("a gateway whose token the peers refuse is not ready", async () => {
  const secretFile = newDir();
  const secret = () => randomBytes(32).toString("hex");
  const secretsWith = (client) => `peer ${secret()}\nadmin ${secret()}\nclient ${client}\n`;
  const token = secret();
  writeFileSync(secretFile, secretsWith(token), { mode: 0o600 });
  const dir = newDir();
  const peer = await start({ dir, secretFile });
  const gateway = keep(await startGateway({ port: 0, join: peer.address, secretFile }));
  await expectReadiness(gateway);
  await peer.close();
  writeFileSync(secretFile, secretsWith(secret()));
  await start({ dir, secretFile, port: portOf(peer) });
  await expectReadiness(gateway, /credentials/, { Authorization: `Bearer ${token}` });
});
