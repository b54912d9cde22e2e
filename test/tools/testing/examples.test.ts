import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../../dist/tools/testing/index.js";
import { openCarts } from "../../../examples/shopping-cart.js";
import { openShortener, serve } from "../../../examples/url-shortener.js";

let cluster: Awaited<ReturnType<typeof startCluster>>;
beforeAll(async () => {
  cluster = await startCluster({ peers: 3 });
});
afterAll(() => cluster.close());

test("the shopping cart runs as a program", async () => {
  const env = { ...process.env, RINGLET_PEER: cluster.addresses.join() };
  const { stdout } = await promisify(execFile)(process.execPath, ["examples/shopping-cart.js"], { env });
  expect(stdout).toBe("guitar, strings\n");
});

test("the shopping cart keeps what was added and removed on both sides of a partition", async () => {
  const [left, right] = await Promise.all([0, 1].map(async (beside) => openCarts(await cluster.connect({ beside }))));
  await left.add("bo", "capo");
  await cluster.waitUntilHealthy();
  cluster.partition([0], [1, 2]);
  await Promise.all([left.add("bo", "guitar"), right.add("bo", "strings")]);
  await left.remove("bo", "capo");
  await cluster.heal();
  await cluster.waitUntilHealthy();
  expect(await right.list("bo")).toEqual(["guitar", "strings"]);
});

test("the URL shortener gives each code once and counts every click, while a peer is killed", async () => {
  let draws = 0;
  // Every code is drawn three times, so most first tries collide.
  const server = serve(await openShortener(cluster.db, () => `c${Math.floor(draws++ / 3)}`)).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const site = `http://127.0.0.1:${server.address().port}`;
  const ask = async (path, options = {}) =>
    (await (await fetch(site + path, { redirect: "manual", ...options })).text()).trim();

  const urls = Array.from({ length: 12 }, (_, i) => `https://example.com/${i}`);
  const codes = await Promise.all(urls.map((body) => ask("/", { method: "POST", body })));
  expect(await Promise.all(codes.map((code) => ask(`/${code}`)))).toEqual(urls);

  const click = async () => {
    for (let i = 0; i < 25; i++) expect(await ask(`/${codes[0]}`)).toBe(urls[0]);
  };
  const [owner] = (await cluster.db.where(codes[0], "clicks")).replicas;
  await Promise.all([click(), click(), click(), click(), cluster.kill(owner)]);
  expect(await ask(`/${codes[0]}/clicks`)).toBe("101");
});
