import { writeFileSync } from "node:fs";
import type { Browser } from "playwright-core";
import { beforeAll, expect } from "vitest";
import { startGateway } from "../../src/gateway/gateway.js";
import { newSecretFile, Secrets } from "../../src/server/secrets.js";
import { call, sandbox } from "../server/peers.js";
import { hasBrowser, launch, openTab, test } from "./browser.js";

const box = sandbox();
let browser: Browser;

beforeAll(async () => {
  if (hasBrowser) browser = box.keep(await launch());
});

test("with secrets, a client's token as the password opens every part, at a peer and at a gateway", async () => {
  const [secretFile, secrets] = [box.newDir(), newSecretFile()];
  writeFileSync(secretFile, secrets, { mode: 0o600 });
  const peer = await box.start({ secretFile });
  const gateway = box.keep(await startGateway({ join: peer.address, port: 0, secretFile }));
  const httpCredentials = { username: "anyone", password: new Secrets(secrets).tokenFor("client") };
  for (const { address } of [peer, gateway]) {
    expect((await call(address, "GET", "/v1/status")).status).toBe(401);
    const { page, complaints } = await openTab(browser, { httpCredentials });
    await page.goto(`http://${address}`);
    for (const text of ["1 of 1", "on 1 peer", "Nothing is moving", "No request has been sampled"])
      await page.getByText(text).waitFor();
    await page.close();
    expect(complaints).toEqual([]);
  }
});

test("its policy stops markup and other hosts, even if the page's own code were to slip", async () => {
  const [own, other] = [await box.start(), await box.start()];
  const { page, complaints } = await openTab(browser);
  await page.goto(`http://${own.address}`);
  await expect(page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>"))).rejects.toThrow(
    /TrustedHTML/,
  );
  await expect(page.evaluate((url) => fetch(url), `http://${other.address}/v1/live`)).rejects.toThrow(/fetch/);
  await expect.poll(() => complaints.join()).toContain("connect-src 'self'");
});

test("with the answers of a cluster of 100 peers and 4,096 ranges, the dead come first and the filter finds one", async () => {
  const { address } = await box.start();
  const status = (await call(address, "GET", "/v1/status")).json();
  const members = Array.from({ length: 100 }, (_, n) => ({
    ...status.members[0],
    id: `peer-${n}`,
    address: `db-${n}.example:7100`,
    zone: `zone-${n % 3}`,
    share: 0.01,
    liveness: n === 77 ? "dead" : "alive",
  }));
  const ranges = Array.from({ length: 4096 }, (_, n) => ({
    from: n * 2 ** 20,
    to: (n + 1) * 2 ** 20,
    generation: 1,
    replicas: [0, 31, 62].map((step) => members[(n * 7 + step) % 100]).map(({ id, address }) => ({ id, address })),
  }));
  const { page, complaints } = await openTab(browser);
  await page.route("**/v1/status", (route) => route.fulfill({ json: { ...status, members } }));
  await page.route("**/v1/ring/default", (route) => route.fulfill({ json: { ranges } }));
  await page.goto(`http://${address}`);
  await page.getByText("4,096 ranges").waitFor();
  expect(await page.locator("#members tr").first().textContent()).toContain("db-77.example:7100dead");
  expect(await page.locator("#arcs path").count()).toBe(100);
  await page.fill("#filter", "db-42");
  await page.getByRole("button", { name: "db-42" }).click();
  expect(await page.locator("#members tr").count()).toBe(1);
  expect(await page.locator("#arcs path:not(.faded)").getAttribute("data-peer")).toBe("peer-42");
  expect(complaints).toEqual([]);
});
