import { once } from "node:events";
import { createServer } from "node:http";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startCluster, type TestCluster } from "../../src/tools/testing/index.js";
import { sandbox } from "../server/peers.js";
import { credentialsIn } from "../server/security/fixtures.js";
import {
  cutOff,
  hasBrowser,
  hasFocus,
  isInSight,
  launch,
  MARKUP,
  openTab,
  PATIENTLY,
  PHONE,
  tabTo,
  test,
  textOf,
} from "./browser.js";
import { startProxy } from "./proxy.js";

const box = sandbox();
let cluster: TestCluster;
let browser: Browser;
let origin = "";
let proxied = "";

beforeAll(async () => {
  if (!hasBrowser) return;
  [cluster, browser] = await Promise.all([startCluster({ peers: 3 }), launch()]);
  origin = `http://${cluster.peers[0].address}`;
  proxied = box.keep(await startProxy(origin, credentialsIn(box.newDir()))).url;
});

afterAll(() => Promise.all([browser?.close(), cluster?.close()]));

/** Whatever a story does, the page loads once, talks to its own peer alone, and makes the browser complain of nothing. */
async function withDashboard(story, expectedComplaints = []) {
  const { page, urls, complaints } = await openTab(browser);
  await page.goto(origin);
  await page.locator("#arcs path").first().waitFor();
  await story(page);
  expect(await page.title()).toMatch(/Ringlet$/);
  expect(await page.locator("img").count()).toBe(0);
  await page.close();
  expect(urls.filter((url) => !url.startsWith(`${origin}/v1/`))).toEqual([`${origin}/`]);
  expect(complaints).toEqual(expectedComplaints);
}

/** A desktop's tab at the peer itself, and a phone's over TLS, through a proxy with a prefix. */
async function openBoth(prepare = async (_page) => {}) {
  const ways = [
    // Low enough that any state of the page scrolls.
    [origin, { viewport: { width: 1280, height: 500 } }],
    [proxied, PHONE],
  ];
  return Promise.all(
    ways.map(async ([url, options]) => {
      const { page } = await openTab(browser, options);
      onTestFinished(() => page.close());
      await prepare(page);
      await page.goto(url);
      await page.locator("#members tr").first().waitFor();
      return page;
    }),
  );
}

const colourOfBar = (page) => page.locator("#verdict").evaluate((bar) => getComputedStyle(bar).backgroundColor);
const RED = "rgb(185, 28, 28)";

async function find(page, key) {
  await page.fill("#key", key);
  await page.press("#key", "Enter");
}

test("a newcomer's moves show while they last, and markup in its zone stays text", () =>
  withDashboard(async (page) => {
    await textOf(page, "#health").toBe("Healthy");
    const { db } = cluster;
    await Promise.all(Array.from({ length: 200 }, (_, n) => db.put(`filler:${n}`, "x".repeat(10_000))));
    await db.cluster.limit("1KiB/s");
    const { id, address } = await cluster.addPeer({ zone: MARKUP });
    await textOf(page, `#members [data-id="${id}"] .zone`).toBe(MARKUP);
    await textOf(page, `#members [data-id="${id}"] .id`).toBe(id.slice(0, 8));
    await textOf(page, "#verdict").toContain("Busy Every key is served");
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
    await expect.poll(() => page.locator(".load").getAttribute("d"), PATIENTLY).not.toBe("");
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

test("one death is a problem, an outage is red and gives its share, and neither takes the focus", async () => {
  await cluster.waitUntilHealthy();
  const pages = await openBoth();
  const { id, address } = cluster.peers[1];
  const button = `#members [data-id="${id}"] button`;
  for (const page of pages) await tabTo(page, button);
  await cluster.kill(1);
  for (const page of pages) {
    await textOf(page, "#members tr:first-child").toMatch(new RegExp(`^${address}.*dead`));
    await textOf(page, "#verdict").toContain("Degraded Every key is served");
    await textOf(page, "#problems").toContain(`${address} is dead`);
    await page.locator(`#arcs .dead[data-peer="${id}"]`).waitFor();
  }

  await cluster.kill(2);
  for (const page of pages) {
    const agrees = async () => {
      const { unavailable } = await cluster.db.status();
      const worst = Math.round(unavailable[0]?.share * 100);
      return (await page.locator("#verdict").textContent()).includes(`${worst}% of keys are unavailable`);
    };
    await expect.poll(agrees, PATIENTLY).toBe(true);
    await expect.poll(() => colourOfBar(page), PATIENTLY).toBe(RED);
    await textOf(page, "#centre").toMatch(/\d+ without a quorum/);
    expect(await cutOff(page)).toEqual([]);
  }

  await Promise.all([cluster.restart(1), cluster.restart(2)]);
  for (const page of pages) {
    await textOf(page, `#members [data-id="${id}"] .state`).toBe("alive");
    await expect.poll(() => colourOfBar(page), PATIENTLY).not.toBe(RED);
    expect(await hasFocus(page, button)).toBe(true);
  }
});

test("the page says within 3 s that its peer is frozen, wherever it is scrolled, and why when it is dead", async () => {
  // The pages' clocks stand still from before their first answer, so the 3 s do not depend on this machine's speed.
  const pages = await openBoth((page) => page.clock.pauseAt(Date.now() + 3_600_000));
  cluster.freeze(0);
  onTestFinished(() => cluster.heal());
  for (const page of pages) {
    expect(await page.locator("#health").textContent()).not.toBe("Out of date");
    await page.evaluate(() => scrollTo(0, 10_000));
    await page.clock.runFor(2900);
    expect(await page.locator("#health").textContent()).toBe("Out of date");
    expect(await page.evaluate(() => scrollY)).toBeGreaterThan(0);
    expect(await isInSight(page, "#health")).toBe(true);
  }
  // The other peers' addresses are of use only to a browser that reached this one at its own.
  expect(await Promise.all(pages.map(async (page) => (await page.locator("#verdict a").count()) > 0))).toEqual([
    true,
    false,
  ]);
  cluster.thaw(0);
  for (const page of pages) await page.clock.resume();
  for (const page of pages) await textOf(page, "#health").not.toBe("Out of date");

  const [desktop, phone] = pages;
  await cluster.kill(0);
  await textOf(desktop, "#verdict").toContain("Out of date The peer cannot be reached");
  await textOf(phone, "#verdict").toContain("Out of date A proxy in front of the peer answered with status 502");
  expect(await desktop.locator("body").textContent()).not.toMatch(/Failed to fetch/);
  await cluster.restart(0);
  for (const page of [desktop, phone]) await textOf(page, "#health").not.toBe("Out of date");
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
  await textOf(page, "#damage").toMatch(/0 of \d+ mended.*“default”/);
  await textOf(page, "#notices").toContain(path);
  await page.close();
  expect(complaints).toEqual([]);
});
