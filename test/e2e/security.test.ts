import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { credentialsIn } from "../server/security/fixtures.js";
import { Sandbox } from "./harness.js";

test("a secured peer and its gateway, from the command line", async () => {
  const box = await Sandbox.open();
  onTestFinished(() => box.close());
  const { secretFile, tlsCert, tlsKey, tlsCa } = credentialsIn(box.path("keys")).options;
  expect((await box.ringlet("secrets", secretFile)).stderr).toMatch(/exists/);
  rmSync(secretFile);
  expect((await box.ringlet("secrets", secretFile)).code).toBe(0);
  if (process.platform !== "win32") expect(statSync(secretFile).mode & 0o777).toBe(0o600);
  const [, token] = /^client (\w+)$/m.exec(readFileSync(secretFile, "utf8"));

  const flags = [
    "--secret-file",
    secretFile,
    "--tls-cert",
    tlsCert,
    "--tls-key",
    tlsKey,
    "--tls-ca",
    tlsCa,
    "--log-level",
    "debug",
  ];
  const env = { RINGLET_PORT: box.port(0), RINGLET_INSECURE_NO_TLS: "false" };
  const peer = await box.launch(["start", "--dir", box.path(0), ...flags], { env }).prints("Serving");
  const gateway = await box
    .launch(["gateway", "--join", box.address(0), "--port", box.port(1), ...flags])
    .prints("Serving");

  const appEnv = { RINGLET_TOKEN: token, RINGLET_TLS_CA: tlsCa, RINGLET_PEER: box.address(1) };
  const asApp = (...args: string[]) => box.launch(args, { env: appEnv }).done;
  expect((await asApp("table", "create", "t")).code).toBe(0);
  expect((await asApp("put", "k", "v", "--table", "t")).code).toBe(0);
  expect((await asApp("table", "drop", "t", "--yes")).stderr).toMatch(/needs an admin token/);
  expect((await asApp("init", "--peer", box.address(0))).stderr).toMatch(/init an admin token/);
  expect((await asApp("table", "drop", "t", "--yes", "--token-file", secretFile)).code).toBe(0);
  const asArgument = await asApp("status", `--token=${token}`);
  expect(asArgument).toMatchObject({ code: 2, stderr: expect.stringMatching(/use RINGLET_TOKEN/) });

  if (process.platform !== "win32") {
    const narrowed = readFileSync(secretFile, "utf8").replace(token, `${token} name=app read-only`);
    writeFileSync(secretFile, `${narrowed}client ${"0123456789abcdef".repeat(2)}\n`);
    for (const running of [gateway, peer]) {
      running.child.kill("SIGHUP");
      await running.prints("Reloaded");
    }
    expect((await asApp("put", "k", "v")).stderr).toMatch(/token "app" is read-only/);
    writeFileSync(secretFile, "");
    peer.child.kill("SIGHUP");
    await peer.prints("Could not reload");
    expect(await asApp("scan")).toMatchObject({ code: 0, stderr: "" });
  }

  const ends = [await gateway.kill("SIGTERM"), await peer.kill("SIGTERM")];
  expect(ends.map(({ code }) => code)).toEqual([0, 0]);
  for (const { stdout, stderr } of [...ends, asArgument]) expect(stdout + stderr).not.toMatch(/[\da-f]{64}/);
});

test("the RINGLET_PORT that Kubernetes sets is no port of ours", async () => {
  const box = await Sandbox.open();
  onTestFinished(() => box.close());
  const env = { RINGLET_PORT: "tcp://10.96.0.7:7100" };
  // A later check refuses this, so that the test need not take the default port.
  const { stderr } = await box.launch(["start", "--dir", box.path(0), "--replace", "auto"], { env }).done;
  expect(stderr).toMatch(/replace needs join/);
});
