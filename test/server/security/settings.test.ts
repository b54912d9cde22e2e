import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { connect, startGateway } from "../../../src/index.js";
import { checkPeerOptions } from "../../../src/server/peer-options.js";
import { Secrets } from "../../../src/server/secrets.js";
import { launchPeer } from "../../../src/server/start-peer.js";
import { call, expectError, refusal, sandbox } from "../peers.js";
import { credentialsIn } from "./fixtures.js";

const { newDir, keep, start } = sandbox();
const { options, tokens } = credentialsIn(newDir());
const other = credentialsIn(newDir());
const { secretFile, ...tls } = options;

function fileOf(content) {
  const path = newDir();
  writeFileSync(path, content);
  return path;
}

test.each([
  [{ host: "0.0.0.0" }, /--secret-file.*--tls-cert/],
  [{ advertise: "db.example" }, /"db.example" is beyond loopback/],
  [{ host: "192.0.2.1", secretFile }, /needs --tls-cert/],
  [{ host: "192.0.2.1", ...tls }, /needs --secret-file/],
  [{ host: "192.0.2.1", insecureNoTls: true }, /needs --secret-file/],
  [{ host: "0.0.0.0", ...options }, /--advertise/],
  [{ ...options, insecureNoTls: true }, /contradicts/],
  [{ tlsCert: tls.tlsCert }, /go together/],
  [{ tlsCa: tls.tlsCa }, /needs --tls-cert/],
])("unsafe or incomplete options %# are refused", (given, cause) => {
  expect(() => checkPeerOptions({ dir: "data", ...given })).toThrow(cause);
});

test("TLS can be waived, and a gateway is held to the same rules", async () => {
  expect(checkPeerOptions({ dir: "data", host: "192.0.2.1", secretFile, insecureNoTls: true }).host).toBe("192.0.2.1");
  await expect(startGateway({ host: "192.0.2.1", join: "127.0.0.1:1" })).rejects.toThrow(/beyond loopback/);
});

test.each([
  [{ tlsKey: other.options.tlsKey }, /not the unencrypted PEM key/],
  [{ tlsKey: readFileSync(tls.tlsKey, "utf8") }, /Cannot read the TLS key \(/],
  [{ tlsCert: tls.tlsKey }, /--tls-cert does not hold/],
  [{ tlsCa: secretFile }, /--tls-ca does not hold/],
  [{ advertise: "localhost:7100" }, /certificate is for IP Address:127.0.0.1/],
  [{ secretFile: tokens.peer }, /Cannot read the secret file \(ENOENT/],
  [{ secretFile: fileOf(`client ${tokens.client}`) }, /no line for admin/],
  [{ secretFile: fileOf(`# ours\n${tokens.peer}`) }, /Line 2 .* must be peer, admin or client/],
  [{ secretFile: fileOf(`peer ${tokens.peer}\nclient ${tokens.peer}`) }, /Line 2 .* repeats/],
  ...[
    ["client", "readonly", /may have only/],
    ["client", "tables=a, b", /may have only/],
    ["client", "tables=", /whole names/],
    ["client", "tables=a*", /whole names/],
    ["client", "tables=a tables=b", /tables twice/],
    ["client", "name=admin", /needs a name/],
    ["client", `name=a\nclient ${tokens.admin} name=a read-only`, /Line 2 .* same role and limits/],
    ["peer", "tables=a", /limits a peer/],
    ["admin", "read-only", /use the role client/],
  ].map(([role, parts, cause]) => [{ secretFile: fileOf(`${role} ${tokens.client} ${parts}`) }, cause]),
  [{ secretFile: fileOf("client tables=a_long_name_where_the_secret_should_be") }, /must be peer, admin or client/],
  [{ secretFile: fileOf("peer hunter2") }, /easy to guess/],
  [{ secretFile: fileOf(`peer ${"x".repeat(64)}`) }, /easy to guess/],
])("bad files %# are refused without being quoted, before anything is made", async (given, cause) => {
  const dir = newDir();
  const error = await start({ dir, ...options, ...given }).catch((thrown) => thrown);
  expect(error).toMatchObject(refusal("invalid", cause));
  expect(error.message).not.toMatch(/[\da-f]{64}|hunter2|PRIVATE/);
  expect(existsSync(dir)).toBe(false);
});

test("a secret file is read as editors save it, and a role may have several secrets", () => {
  const secrets = new Secrets(`\uFEFFClient = ${tokens.client} # old\r\n\r\n  client\t${other.tokens.client}\r\n`);
  expect([tokens.client, other.tokens.client, tokens.admin, ""].map((token) => secrets.find(token)?.role)).toEqual([
    "client",
    "client",
    undefined,
    undefined,
  ]);
  expect(secrets.tokenFor("client")).toBe(tokens.client);
});

test.each([
  { token: "" },
  { token: `client ${tokens.client}` },
  { tls: { ca: "ca.crt" } },
  { tls: { rejectUnauthorized: false } },
])("bad credentials %# are refused before any dial", async (credentials) => {
  await expect(connect("127.0.0.1:1", credentials)).rejects.toMatchObject(
    refusal("invalid", /^(The token|tls) must be/),
  );
});

test("a peer that others can reach waits for init, though it listens on loopback", async () => {
  const lines = [];
  const log = { debug() {}, info: (_, line) => lines.push(line), warn() {}, error() {} };
  keep(await launchPeer({ dir: newDir(), port: 0, advertise: "db.example", secretFile, insecureNoTls: true, log }));
  await expect.poll(() => lines.join(), { timeout: 20_000 }).toMatch(/Waiting for "ringlet init"/);
});

test("without secrets, a page cannot load a value as a script, and TLS is named as the mismatch", async () => {
  const { address } = await start();
  const headers = { "sec-fetch-site": "cross-site", "sec-fetch-dest": "script" };
  expectError(await call(address, "GET", "/v1/kv/default/k", { headers }), 401, "unauthorized", /other sites/);
  await expect(connect(address, { tls: true })).rejects.toMatchObject(refusal("unauthorized", /does not speak TLS/));
});

test("a client whose token is withdrawn is told so, without waiting out its retries", async () => {
  const dir = newDir();
  const before = await start({ dir, secretFile });
  const db = keep(await connect(before.address, { token: tokens.client, retryFor: "1h", timeout: "1h" }));
  await db.put("k", 1);
  await before.close();
  await start({ dir, port: Number(before.address.split(":")[1]), secretFile: other.options.secretFile });
  await expect(db.get("k")).rejects.toMatchObject(refusal("unauthorized", /token/));
  await expect(db.status()).rejects.toMatchObject(refusal("unauthorized", /token/));
});
