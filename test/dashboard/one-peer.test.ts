import type { Browser } from "playwright-core";
import { beforeAll, expect } from "vitest";
import { call, sandbox } from "../server/peers.js";
import { cutOff, hasBrowser, isInSight, launch, openTab, PHONE, tabTo, test, textOf } from "./browser.js";

const box = sandbox();
let browser: Browser;

beforeAll(async () => {
  if (hasBrowser) browser = box.keep(await launch());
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
  expect(await page.locator("#members tr").first().textContent()).toMatch(/^db-77.example:7100.*dead/);
  expect(await page.locator("#arcs path").count()).toBe(100);
  await page.fill("#filter", "db-42");
  await page.getByRole("button", { name: "db-42" }).click();
  expect(await page.locator("#members tr").count()).toBe(1);
  expect(await page.locator("#arcs path:not(.faded)").getAttribute("data-peer")).toBe("peer-42");
  expect(complaints).toEqual([]);
});

test("on a phone, the keyboard walks the ranges, a finger picks one, and a key's answer comes into sight", async () => {
  const { address } = await box.start();
  await call(address, "PUT", "/v1/tables/names", { body: '{"ordered": true, "splitAt": ["g", "p"]}' });
  const { page, complaints } = await openTab(browser, PHONE);
  await page.goto(`http://${address}/?utm_source=mail&table=names`);
  await textOf(page, "#centre").toContain("3 ranges");
  await tabTo(page, "#key");
  await page.locator("#key").evaluate((input) => scrollBy(0, input.getBoundingClientRect().bottom - innerHeight));
  await page.keyboard.type("zoe\n");
  await textOf(page, "#centre b").toBe("“p” to the end");
  expect(await isInSight(page, "#location .peer")).toBe(true);

  await tabTo(page, "#ring");
  for (const [key, bounds] of [
    ["ArrowRight", "the start to “g”"],
    ["ArrowRight", "“g” to “p”"],
    ["Home", "the start to “g”"],
    ["Escape", "“p” to the end"],
  ]) {
    await page.keyboard.press(key);
    expect(await page.locator("#centre b").textContent()).toBe(bounds);
    expect(await page.locator("#ring").getAttribute("aria-valuetext")).toBe(`${bounds}, ${address}`);
  }
  const { width, height } = await page.locator("#ring").boundingBox();
  await page.tap("#ring", { position: { x: width / 2, y: height * 0.87 } });
  await textOf(page, "#centre b").toBe("“g” to “p”");

  await page.reload();
  await textOf(page, "#location code").toBe("zoe");
  expect(await page.inputValue("#table")).toBe("names");
  await page.goto(`http://${address}/#table=gone`);
  await textOf(page, "#centre").toContain("gone");
  await page.close();
  expect(complaints.filter((text) => !/status of 404/.test(text))).toEqual([]);
});

test("large figures fit a phone, the charts and lags are drawn, and even load draws no bars", async () => {
  const { address } = await box.start();
  const answer = async (path) => (await call(address, "GET", `/v1/${path}`)).json();
  const [status, hot, { ranges }] = await Promise.all(["status", "hot", "ring/default"].map(answer));
  const damage = { files: [], fileCount: 1, lost: [{ table: "default", spans: 1, cause: "" }], mended: 3 };
  const big = {
    address: `ringlet-0.${"ringlet.".repeat(6)}local:7100`,
    items: 1_234_567_890,
    bytes: 1023.9 * 2 ** 30,
    damage,
  };
  const index = { table: "default", type: "string", leftOut: 0, backlog: 0, lagMs: 0 };
  Object.assign(status, {
    members: [{ ...status.members[0], ...big }],
    indexes: [
      { ...index, field: "colour", built: false, progress: 0.4 },
      { ...index, field: "price", global: "ordered", built: true, progress: 1, lagMs: 4000, backlog: 9 },
    ],
    changeLogs: [{ table: "orders", keeps: "24h", shards: 4, bytes: 1024, delayMs: 12_000 }],
  });
  const busiest = ranges.slice(0, 10).map(({ from, to }) => {
    const rate = (1.2e6 * (to - from)) / 2 ** 32;
    return { table: "default", from: { hash: from }, to: { hash: to }, replicas: [], rate, keys: [] };
  });
  const slots = hot.traffic.slots.map((_, at) =>
    at === 30 ? { rate: 0 } : { rate: at === 9 ? 2e6 : 1e6, p99Ms: 4.24 },
  );
  Object.assign(hot, { rate: 1e6, ranges: busiest, traffic: { ...hot.traffic, slots } });
  const { page, complaints } = await openTab(browser, PHONE);
  await page.route("**/v1/status", (route) => route.fulfill({ json: status }));
  await page.route("**/v1/hot", (route) => route.fulfill({ json: hot }));
  await page.goto(`http://${address}`);
  await textOf(page, '[data-id="rate"]').toBe("Requests a second1,000,000Peak 2,000,000 in 5 min");
  await textOf(page, '[data-id="p99Ms"] .figure').toBe("4.2 ms");
  // An idle slot is a gap.
  expect((await page.locator('[data-id="p99Ms"] .line').getAttribute("d")).match(/M/g)).toHaveLength(2);
  await textOf(page, "#lag").toMatch(/colour.*40% built.*price.*4s behind.*9 changes.*orders12s behind/);
  await textOf(page, "#damage").toContain("mending3 of 4 mended");
  await page.locator("#arcs path").waitFor();
  expect(await page.locator(".load").getAttribute("d")).toBe("");
  expect(await cutOff(page)).toEqual([]);
  await page.close();
  expect(complaints).toEqual([]);
});
