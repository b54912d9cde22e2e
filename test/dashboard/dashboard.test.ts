import { once } from "node:events";
import { createServer } from "node:http";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startCluster, type TestCluster } from "../../src/tools/testing/index.js";
import { hasBrowser, launch, openTab, test } from "./browser.js";

const MARKUP = '<img src=x onerror="document.title=1"></td><b>';
const PATIENTLY = { timeout: 60_000 };
let cluster: TestCluster;
let browser: Browser;
let origin = "";

beforeAll(async () => {
  if (!hasBrowser) return;
  [cluster, browser] = await Promise.all([startCluster({ peers: 3 }), launch()]);
  origin = `http://${cluster.peers[0].address}`;
});

afterAll(() => Promise.all([browser?.close(), cluster?.close()]));

/** Whatever a story does, the page loads once, talks to its own peer alone, and makes the browser complain of nothing. */
async function withDashboard(story, expectedComplaints = []) {
  const { page, urls, complaints } = await openTab(browser);
  await page.goto(origin);
  await page.locator("#arcs path").first().waitFor();
  await story(page);
  expect(await page.title()).toBe("Ringlet");
  expect(await page.locator("img").count()).toBe(0);
  await page.close();
  expect(urls.filter((url) => !url.startsWith(`${origin}/v1/`))).toEqual([`${origin}/`]);
  expect(complaints).toEqual(expectedComplaints);
}

const textOf = (page, selector) => expect.poll(() => page.locator(selector).textContent(), PATIENTLY);

async function find(page, key) {
  await page.fill("#key", key);
  await page.press("#key", "Enter");
}

test("a newcomer's moves show while they last, and markup in its zone stays text", () =>
  withDashboard(async (page) => {
    await textOf(page, "#health").toBe("healthy");
    const { db } = cluster;
    await Promise.all(Array.from({ length: 200 }, (_, n) => db.put(`filler:${n}`, "x".repeat(10_000))));
    await db.cluster.limit("1KiB/s");
    const { id, address } = await cluster.addPeer({ zone: MARKUP });
    await textOf(page, `#members [data-peer="${id}"] .zone`).toBe(MARKUP);
    await textOf(page, "#moves").toContain(`${address}gains`);
    await page.locator(`#arcs .incoming[data-peer="${id}"]`).waitFor();
    await db.cluster.limit("none");
    await page.locator(`#arcs .held[data-peer="${id}"]`).waitFor();
    await textOf(page, "#moves").toContain("Nothing is moving");
    await cluster.waitUntilHealthy();
  }));

test("the box shows where a key lives, and pins it on an arc of its first replica", () =>
  withDashboard(async (page) => {
    // With these bounds, no pin falls in the gap between two arcs.
    await cluster.db.createTable("carts", { partitioning: "fixed", ranges: 8 });
    await page.selectOption("#table", "carts");
    await textOf(page, "#centre").toContain("8 ranges");
    for (const key of ["cart:ada", "a/../b?c#d%20 é", MARKUP]) {
      await find(page, key);
      await textOf(page, "#location code").toBe(key);
      const { replicas } = await cluster.db.where(key, "carts");
      expect(await page.locator("#location .peer").allTextContents()).toEqual(replicas.map(({ address }) => address));
    }
    const { replicas } = await cluster.db.where(MARKUP, "carts");
    const underPin = await page.evaluate(() => {
      const { cx, cy } = document.querySelector(".pin");
      const point = new DOMPoint(cx.baseVal.value * 0.98, cy.baseVal.value * 0.98);
      return [...document.querySelectorAll(".held")]
        .filter((arc) => arc.isPointInFill(point))
        .map((arc) => arc.dataset.peer);
    });
    expect(underPin).toEqual([replicas[0].id]);
  }));

test("a key that cannot exist gets the reason", () =>
  withDashboard(
    async (page) => {
      await find(page, "k".repeat(3000));
      await textOf(page, "#location").toMatch(/2,?048/);
    },
    [expect.stringMatching(/status of 413/)],
  ));

test("an ordered table is drawn by its keys, and a hot key is named", () =>
  withDashboard(async (page) => {
    const names = await cluster.db.createTable("names", { ordered: true, sort: "number", splitAt: ["<b>", "m"] });
    await page.selectOption("#table", "names");
    await textOf(page, "#centre").toContain("3 ranges");
    await page.fill("#sort", "7");
    await find(page, "ada");
    await textOf(page, "#centre b").toBe("“<b>” to “m”");
    await textOf(page, "#location code").toBe("ada / 7");

    await expect
      .poll(async () => {
        await Promise.all(Array.from({ length: 200 }, () => names.put([MARKUP, 1], "x")));
        return page.locator("#hot .spot code").allTextContents();
      }, PATIENTLY)
      .toContain(`${MARKUP} / 1`);
    expect(await page.locator("#load path").getAttribute("d")).not.toBe("");
  }));

test("a page on another origin can neither read nor write the store, nor frame the dashboard", async () => {
  await cluster.db.put("secret", "window.leaked = true");
  const elsewhere = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<body>"));
  await once(elsewhere.listen(0, "127.0.0.1"), "listening");
  const { page } = await openTab(browser);
  await page.goto(`http://127.0.0.1:${elsewhere.address().port}`);
  const outcomes = await page.evaluate(async (peer) => {
    const outcome = (attempt) =>
      attempt.then(
        (response) => response.type,
        () => "refused",
      );
    const embed = (tag, members) =>
      new Promise((resolve) => {
        const handlers = { onload: () => resolve("loaded"), onerror: () => resolve("refused") };
        document.body.append(Object.assign(document.createElement(tag), handlers, members));
      });
    const body = JSON.stringify({ requests: [{ op: "put", key: "planted", value: 1 }] });
    await embed("iframe", { src: peer });
    return {
      get: await outcome(fetch(`${peer}/v1/kv/default/secret`)),
      put: await outcome(fetch(`${peer}/v1/kv/default/planted`, { method: "PUT", body: "1" })),
      blindPost: await outcome(fetch(`${peer}/v1/batch`, { method: "POST", mode: "no-cors", body })),
      script: await embed("script", { src: `${peer}/v1/kv/default/secret` }),
      presentKey: await embed("object", { data: `${peer}/v1/kv/default/secret` }),
      absentKey: await embed("object", { data: `${peer}/v1/kv/default/absent` }),
      socket: await new Promise((resolve) => {
        const socket = new WebSocket(`${peer.replace("http", "ws")}/v1/ws/client`);
        Object.assign(socket, { onopen: () => resolve("open"), onerror: () => resolve("refused") });
      }),
    };
  }, origin);
  const framed = await page.frames()[1].locator("#ring").count();
  await page.close();
  elsewhere.close().closeAllConnections();
  const { blindPost: _, ...visible } = outcomes;
  expect(visible).toEqual(Object.fromEntries(Object.keys(visible).map((name) => [name, "refused"])));
  expect(framed).toBe(0);
  expect(await cluster.db.get("planted")).toBeUndefined();
});

test("a killed peer turns dead, and alive again, without a reload", () =>
  withDashboard(async (page) => {
    const { id, address } = cluster.peers[1];
    await textOf(page, `#members [data-peer="${id}"] .state`).toBe("alive");
    await cluster.kill(1);
    await textOf(page, "#members tr:first-child").toContain(`${address}dead`);
    await textOf(page, "#problems").toContain(`${address} is dead`);
    expect(await page.locator("#arcs .dead").getAttribute("data-peer")).toBe(id);
    await cluster.restart(1);
    await textOf(page, `#members [data-peer="${id}"] .state`).toBe("alive");
  }));

test("when its own peer dies, the page says that it is out of date, and later recovers", async () => {
  const { page } = await openTab(browser);
  await page.goto(origin);
  await page.locator("#arcs path").first().waitFor();
  await cluster.kill(0);
  await textOf(page, "#contact").toContain("out of date");
  await textOf(page, "#health").toBe("unknown");
  await cluster.restart(0);
  await page.locator("#contact").waitFor({ state: "hidden" });
  await page.close();
});

test("a peer that has lost keys is marked, and a notice names the file", async () => {
  const lone = await startCluster({ peers: 1 });
  onTestFinished(() => lone.close());
  await lone.db.put("k", "v");
  await lone.flush(0);
  const path = lone.damage(0, { harm: "zero" });
  expect((await lone.db.verify()).result).toBe("damaged");
  const { page, complaints } = await openTab(browser);
  await page.goto(`http://${lone.peers[0].address}`);
  await textOf(page, "#members .state").toContain("damaged");
  await textOf(page, "#problems").toContain('1 span of table "default"');
  await textOf(page, "#notices").toContain(path);
  await page.close();
  expect(complaints).toEqual([]);
});
