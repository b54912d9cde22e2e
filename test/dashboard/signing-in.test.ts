import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import type { Browser } from "playwright-core";
import { beforeAll, expect, onTestFinished } from "vitest";
import { connect, startGateway } from "../../src/index.js";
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
  PHONE,
  tabTo,
  test,
  textOf,
} from "./browser.js";
import { startProxy } from "./proxy.js";

const box = sandbox();
const files = credentialsIn(box.newDir());
const [reader, narrow] = [0, 1].map(() => randomBytes(32).toString("hex"));
const plainSecrets = readFileSync(files.options.secretFile, "utf8");
const narrowLines = `client ${reader} name=reader read-only\nclient ${narrow} read-only tables=notes,events\n`;
const urls = {};
let browser: Browser;
let peer = {};
let db = {};
let notes = {};

beforeAll(async () => {
  if (!hasBrowser) return;
  writeFileSync(files.options.secretFile, plainSecrets + narrowLines);
  [browser, peer] = await Promise.all([launch().then(box.keep), box.start(files.options)]);
  const gateway = box.keep(await startGateway({ ...files.options, join: peer.address, port: 0 }));
  urls.peer = `https://${peer.address}/`;
  urls.proxy = box.keep(await startProxy(`https://${gateway.address}`, files)).url;
  db = box.keep(await connect(peer.address, files.as("admin")));
  notes = await db.createTable("notes", { strong: true, ordered: true });
  await notes.putMany(Array.from({ length: 25 }, (_, n) => [`note:${10 + n}`, { n }]));
});

async function signIn(url, token, options) {
  const tab = await openTab(browser, options);
  onTestFinished(() => tab.page.close());
  await tab.page.goto(url);
  await tab.page.fill("#token", token);
  await tab.page.keyboard.press("Enter");
  return tab;
}

for (const [way, name, token, options] of [
  ["a read-only token, at a desktop, over the peer's own TLS", "peer", reader, {}],
  ["a token for some tables, on a phone, through a proxy with a prefix and a gateway", "proxy", narrow, PHONE],
]) {
  test(`by keyboard alone, a shared link signs in and shows stored markup live, as text: ${way}`, async () => {
    await notes.put(MARKUP, MARKUP);
    const { page, urls: requested, complaints } = await openTab(browser, options);
    onTestFinished(() => page.close());
    const methods = new Set();
    page.on("request", (request) => methods.add(request.method()));
    const link = `${urls[name]}#${new URLSearchParams({ page: "data", table: "notes", key: MARKUP })}`;
    await page.goto(link);
    await page.locator("#token:focus").waitFor();
    expect(await page.locator("#refusal").textContent()).toBe("");
    for (const [wrong, reason] of [
      [token.slice(1), "not in this peer's secret file"],
      [`client ${token}`, "more than one word"],
      [`${token.slice(0, 4)}…`, "a character that no token has"],
    ]) {
      await page.keyboard.insertText(wrong);
      await page.keyboard.press("Enter");
      await textOf(page, "#refusal").toContain(reason);
    }
    expect(await cutOff(page)).toEqual([]);
    await page.keyboard.insertText(token);
    await page.keyboard.press("Enter");

    await textOf(page, "#item pre").toBe(MARKUP);
    await textOf(page, "#live").toBe("live");
    await notes.put(MARKUP, { [MARKUP]: MARKUP });
    await textOf(page, "#item pre").toBe(JSON.stringify({ [MARKUP]: MARKUP }, null, 2));
    await textOf(page, ".past .preview").toBe(MARKUP);
    await textOf(page, '.items [aria-current="true"] b').toBe(MARKUP);
    expect(await page.locator("img").count()).toBe(0);
    expect(await cutOff(page)).toEqual([]);

    await tabTo(page, '[data-id="next"]');
    await page.keyboard.press("Enter");
    await textOf(page, ".pages span").toBe("6 items");
    await tabTo(page, ".items li:last-child a");
    await page.keyboard.press("Enter");
    await textOf(page, "#item pre").toBe('{\n  "n": 24\n}');
    expect(await hasFocus(page, ".items li:last-child a")).toBe(true);
    expect(await isInSight(page, "#item-key")).toBe(true);
    await page.reload();
    await textOf(page, "#item pre").toContain("24");
    await textOf(page, ".pages span").toBe("6 items");
    await page.goBack();
    await textOf(page, "#item pre").toContain("onerror");

    await tabTo(page, "#to-cluster");
    await page.keyboard.press("Enter");
    for (const text of ["1 of 1", "Nothing is moving", "in 5 min"]) await textOf(page, "#cluster").toContain(text);
    await textOf(page, "#location code").toBe(MARKUP);
    await tabTo(page, "#sign-out");
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    await page.locator("#token:focus").waitFor();
    expect(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length)).toBe(0);

    expect([page.url(), ...requested].filter((url) => url.includes(token.slice(1)))).toEqual([]);
    expect(requested.filter((url) => !url.startsWith(urls[name]))).toEqual([]);
    expect([...methods]).toEqual(["GET"]);
    expect(complaints.filter((text) => !/status of 401/.test(text))).toEqual([]);
  });
}

test("a token sees only its own tables, stays signed in at another's link, and is told when it is withdrawn", async () => {
  const events = await db.createTable("events", { sort: "number" });
  await events.putMany([
    [["ada", 1], Buffer.from([0, 1, 2])],
    [["bob", 1], "hello"],
  ]);
  await files.send(
    peer.address,
    "PUT",
    "/v1/kv/events/ada?sort=2",
    files.bearer("admin"),
    '{"id":1234567890123456789}',
  );
  const { page } = await signIn(`${urls.peer}#page=data`, narrow);
  await textOf(page, "#data-table").toBe("eventsnotes");
  await page.fill("#of", "ada");
  await page.keyboard.press("Enter");
  await textOf(page, "#list").toBe('ada / 13 B of bytesada / 2{"id":1234567890123456789}2 items');
  await page.getByRole("link", { name: "ada / 2" }).click();
  await textOf(page, "#item pre").toContain("1234567890123456789");
  await events.delete(["ada", 2]);
  await textOf(page, "#item").toContain("This key has no value");
  await page.fill("#condition", "colour=red");
  await page.keyboard.press("Enter");
  await textOf(page, "#list").toBe("No item matches");

  await page.goto(`${urls.peer}#page=data&table=default`);
  await textOf(page, "#list .bad").toContain("default");
  expect(await page.isVisible("#sign-in")).toBe(false);

  writeFileSync(files.options.secretFile, plainSecrets);
  await peer.reload();
  await textOf(page, "#refusal").toContain("no longer accepts");
  expect(await page.isVisible("#data")).toBe(false);
});

test("an outage shows over TLS, and an item that it may have cut off is no longer called live", async () => {
  const second = await box.start({ ...files.options, join: peer.address });
  await expect.poll(async () => (await db.status()).healthy, { timeout: 60_000 }).toBe(true);
  const { page } = await signIn(`${urls.peer}#page=data&table=notes&key=note:10`, files.tokens.client, PHONE);
  await textOf(page, "#live").toBe("live");
  await second.close();
  await textOf(page, "#verdict").toMatch(/Outage 100% of keys are unavailable, in \d tables/);
  await textOf(page, "#live").toBe("not live");
  expect(await cutOff(page)).toEqual([]);
});
