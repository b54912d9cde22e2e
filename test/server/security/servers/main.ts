// Follows the operations page on namespaces that stand for servers, under load. One failed request fails the run.
import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { connect } from "../../../../src/client/index.js";
import { until } from "../../../e2e/harness.js";
import { buildLab, OPERATOR_FOLDER, onServer, openManual } from "./lab.js";

const SERVERS = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];
const PORTS = [7100, 7101];
const SPARE = "10.0.0.4";
const GATEWAY = "127.0.0.1:7100";
const LIMIT_MS = 600_000;
const PAUSE_MS = 20;
const CUT_FOR_MS = 5000;

setTimeout(() => assert.fail(`Not done in ${LIMIT_MS} ms`), LIMIT_MS);
// The first process of a namespace gets no default action for a signal.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
await buildLab([...SERVERS, SPARE]);
const follow = openManual();
const logOf = (server: string) => onServer(server, "cat /var/lib/ringlet.log 2>/dev/null || true");
process.on("exit", (code) => {
  if (code !== 0) for (const server of SERVERS) console.error(`\n${server}:\n${logOf(server).slice(-2000)}`);
});

assert.match(await follow("Three servers"), /hellohello/);
await follow("Gateways");
await until("the gateway listens", () => fetch(`http://${GATEWAY}/v1/ready`).then(({ ok }) => ok));

const read = (name: string) => readFileSync(join(OPERATOR_FOLDER, name), "utf8");
const token = read("client.token").trim();
const tls = { ca: read("ca.crt") };
const direct = await connect(SERVERS, { token, tls });
const throughGateway = await connect(GATEWAY, { token });
await direct.createTable("counters", { strong: true });
assert.deepEqual(
  (await direct.status()).hosts.map(({ host, members }) => [host, members.length]),
  SERVERS.map((server) => [server, PORTS.length]),
);

const failures: string[] = [];
let requests = 0;
let slowestMs = 0;
let stopping = false;

async function timed<T>(request: () => Promise<T>) {
  const startedAt = performance.now();
  const result = await request();
  requests++;
  slowestMs = Math.max(slowestMs, performance.now() - startedAt);
  return result;
}

async function repeat(name: string, step: (round: number) => Promise<void>) {
  for (let round = 1; !stopping; round++) {
    await step(round).catch((error) => failures.push(`${name}, round ${round}: ${error.code} ${error.message}`));
    await sleep(PAUSE_MS);
  }
}

const COUNTERS = 16;
const callers = Object.entries({ direct, throughGateway }).flatMap(([name, db]) => [
  repeat(`${name} put`, async (round) => {
    await timed(() => db.put(`${name}:${round}`, round));
    const earlier = Math.ceil(round / 2);
    assert.equal((await timed(() => db.get(`${name}:${earlier}`)))?.value, earlier);
  }),
  repeat(`${name} increment`, async (round) => {
    const count = await timed(() => db.table("counters").increment(`${name}:${round % COUNTERS}`, 1));
    assert.equal(count, Math.ceil(round / COUNTERS));
  }),
]);
callers.push(
  repeat("HTTP", async (round) => {
    const url = `http://${GATEWAY}/v1/kv/default/http:${round}`;
    const headers = { authorization: `Bearer ${token}` };
    const put = await timed(() => fetch(url, { method: "PUT", headers, body: `${round}` }));
    assert.equal(put.status, 204, await put.text());
    assert.equal(await (await timed(() => fetch(url, { headers }))).text(), `${round}`);
  }),
);

const summary: string[] = [];
async function underLoad(name: string, work: () => Promise<unknown>) {
  [requests, slowestMs] = [0, 0];
  await work();
  await until("the cluster is healthy", async () => (await direct.status()).healthy, 200);
  assert.deepEqual(failures.slice(0, 10), []);
  assert.ok(requests > 0);
  summary.push(`${name}: ${requests} requests, none failed, the slowest in ${Math.round(slowestMs)} ms`);
  console.log(summary.at(-1));
}

/** Drops everything between the first server and `others`. */
async function partition(others: string[]) {
  const [cut, witness] = SERVERS;
  const rules = `table inet cut {
    chain inward { type filter hook input priority 0; ip saddr { ${others} } drop; }
    chain outward { type filter hook output priority 0; ip daddr { ${others} } drop; }
  }\n`;
  onServer(cut, "nft -f -", rules);
  await whileDead(cut, witness);
  onServer(cut, "nft delete table inet cut");
}

/** The last server falls silent with both of its peers, as in a power cut, and later boots. */
async function powerCut() {
  const [witness, , lost] = SERVERS;
  onServer(lost, 'ip link set eth0 down && systemctl kill --signal=KILL "ringlet@*"');
  await whileDead(lost, witness);
  onServer(lost, `ip link set eth0 up${PORTS.map((port) => ` && systemctl start ringlet@${port}`).join("")}`);
}

/** Until the others call all of its peers dead, and a while longer. Status must then allow no second server to stop. */
async function whileDead(server: string, witness: string) {
  const observer = await connect(witness, { token, tls, direct: false });
  const isDead = ({ address, liveness }) => address.startsWith(`${server}:`) && liveness === "dead";
  const areDead = async () => (await observer.status()).members.filter(isDead).length === PORTS.length;
  await until("the others call its peers dead", areDead, 200);
  await sleep(CUT_FOR_MS);
  const { hosts } = await observer.status();
  assert.deepEqual(
    hosts.filter((host) => host.stoppable && host.host !== server),
    [],
  );
  await observer.close();
}

async function fingerprintAt(host: string, port: number) {
  const socket = connectTls({ host, port, ...tls });
  await once(socket, "secureConnect");
  const { fingerprint256 } = socket.getPeerCertificate();
  socket.destroy();
  return fingerprint256;
}

await underLoad("Cut off from the other servers", () => partition(SERVERS.slice(1)));
await underLoad("Cut off from everyone", () => partition([...SERVERS.slice(1), "10.0.0.100"]));
await underLoad("Rolling upgrade", () => follow("Rolling upgrade"));
await underLoad("Renewing certificates", () => follow("Renewing certificates"));
for (const server of SERVERS) {
  assert.equal(logOf(server).match(/Serving at/g)?.length, 2 * PORTS.length, `${server}'s peers restarted once`);
  const { fingerprint256 } = new X509Certificate(onServer(server, "cat /etc/ringlet/peer.crt"));
  for (const port of PORTS) {
    await until("it has the new certificate", async () => (await fingerprintAt(server, port)) === fingerprint256);
  }
}
await underLoad("A whole server lost", powerCut);
for (const heading of ["Growing", "Shrinking", "A dead disk", "Backups"])
  await underLoad(heading, () => follow(heading));
stopping = true;
await Promise.all(callers);
assert.deepEqual(failures, []);

const processes = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
const visible = [...SERVERS.map(logOf), ...processes.map((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8"))].join();
for (const [secret] of read("secrets").matchAll(/\w{64}/g)) assert.ok(!visible.includes(secret), "A secret is visible");
await assert.rejects(connect(SERVERS, { tls }), { code: "unauthorized" });
await assert.rejects(connect(SERVERS, { token }), { code: "unauthorized", message: /certificate/ });

console.log(`\n${summary.join("\n")}`);
process.exit(0);
