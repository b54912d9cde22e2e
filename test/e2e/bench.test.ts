import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import { credentialsIn } from "../server/security/fixtures.js";
import { expectRefusal, test } from "./fixtures.js";
import { until } from "./harness.js";

const SMALL = ["--items", "200", "--callers", "4"];
const rowsOf = (stdout: string) => stdout.match(/.+/g).map((line) => JSON.parse(line));

test("bench runs every workload on a temporary cluster, whatever RINGLET_PEER says, and leaves nothing", async ({
  box,
}) => {
  mkdirSync(box.path("tmp"));
  // Nothing listens at either address, so the run would fail if it used one.
  const env = { TMPDIR: box.path("tmp"), RINGLET_PEER: box.address(0), RINGLET_JOIN: box.address(1) };
  const run = box.launch(["bench", ...SMALL, "--peers", "2", "--duration", "100ms", "--json"], { env });
  const { code, stdout, stderr } = await run.done;
  expect([code, stderr]).toEqual([0, expect.stringContaining("ignores RINGLET_PEER")]);
  const rows = rowsOf(stdout);
  expect(rows.map(({ workload }) => workload)).toEqual(["put", "get", "a", "b", "c", "d", "f", "e"]);
  for (const { errors, succeeded, p99Ms } of rows) expect([errors, succeeded > 0, p99Ms > 0]).toEqual([0, true, true]);
  expect(readdirSync(box.path("tmp"))).toEqual([]);
});

test("on a user's cluster, bench drops its table when it ends and when it is interrupted", async ({ box }) => {
  await box.cluster(1);
  const db = await box.connect([0]);
  await db.put("key0", "mine");
  const tables = async () => (await db.listTables()).map(({ name }) => name);
  const bench = ["bench", "--peer", box.address(0), ...SMALL];

  const paced = await box.ringlet(
    ...bench,
    "--strong",
    "--workloads",
    "F",
    "--rate",
    "10000000",
    "--duration",
    "100ms",
  );
  expectRefusal(paced, 3, /The rate was not kept/);
  expect(paced.stdout).toMatch(/^f +50% read, 50% read-modify-write +zipfian +[\d,]+( +[\d.]+){4} +0$/m);
  expect(await tables()).toEqual(["default"]);

  const long = box.launch([...bench, "--rate", "50", "--duration", "1h"]);
  await until("it has loaded its items", async () => (await db.status()).self.items > 200);
  expect(await tables()).toEqual([expect.stringMatching(/^bench-/), "default"]);
  expectRefusal(await long.killGroup("SIGINT"), 3, /scratch table is gone/);
  expect(await tables()).toEqual(["default"]);
  expect(await db.scan().toArray()).toMatchObject([{ key: "key0", value: "mine" }]);
});

test("bench makes no table that its token could not drop", async ({ box }) => {
  const { secretFile, tlsCert, tlsKey, tlsCa } = credentialsIn(box.path("keys")).options;
  const secured = ["--secret-file", secretFile, "--tls-cert", tlsCert, "--tls-key", tlsKey, "--tls-ca", tlsCa];
  await box.start(0, secured).prints("Serving");
  const env = { RINGLET_TOKEN: /^client (\w+)$/m.exec(readFileSync(secretFile, "utf8"))[1], RINGLET_TLS_CA: tlsCa };
  const bench = ["bench", "--peer", box.address(0), ...SMALL, "--workloads", "get", "--duration", "100ms"];
  expectRefusal(await box.launch(bench, { env }).done, 3, /needs the admin token/);
  expect((await box.launch([...bench, "--token-file", secretFile], { env }).done).code).toBe(0);
  expect(rowsOf((await box.launch(["table", "list", "--json"], { env }).done).stdout)).toHaveLength(1);
});

test("bench refuses bad options before it starts anything", async ({ box }) => {
  const refusals: [string[], RegExp][] = [
    [["--workloads", "a,g"], /Choose from put, get, a/],
    [["--value-size", "2MiB"], /from 1B to 1MiB/],
    [["--duration", "5"], /with a unit/],
    [["--peer", ""], /must not be empty/],
    [["--peer", box.address(0), "--peers", "5"], /cannot be used with/],
  ];
  for (const [flags, cause] of refusals) expectRefusal(await box.ringlet("bench", ...flags), 2, cause);
});
