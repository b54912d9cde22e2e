import { readFileSync } from "node:fs";
import { beforeAll, expect, test, vi } from "vitest";
import { SAMPLE_EVERY } from "../../src/forwarding/meter.js";
import { startGateway } from "../../src/gateway/gateway.js";
import { connect } from "../../src/index.js";
import { Link } from "../../src/transport/link.js";
import { call, sandbox } from "../server/peers.js";

const PATIENTLY = { timeout: 40_000 };
const box = sandbox();
let peer = {};

beforeAll(async () => {
  peer = await box.start({ zone: 'a "b"\\\nfake_metric 1' });
});

async function scrape({ address } = peer) {
  const { status, headers, text } = await call(address, "GET", "/metrics");
  expect([status, headers["content-type"]]).toEqual([200, "text/plain; version=0.0.4; charset=utf-8"]);
  const lines = text.split("\n").filter((line) => line !== "" && !line.startsWith("#"));
  return Object.fromEntries(lines.map((line) => /^(.*) (\S+)$/.exec(line)).map(([, name, value]) => [name, +value]));
}

test("a client's get counts as one request", async () => {
  const db = box.keep(await connect(peer.address));
  const before = await scrape();
  for (let n = 0; n < 10; n++) await db.get("absent");
  const after = await scrape();
  expect(after['ringlet_requests_total{call="get"}']).toBeGreaterThanOrEqual(
    before['ringlet_requests_total{call="get"}'] + 10,
  );
  expect(Object.keys(after).filter((name) => name.includes('call="copies"'))).toEqual([]);
});

test("it counts items, requests, errors and responses, and samples latency", async () => {
  const before = await scrape();
  const puts = 4 * SAMPLE_EVERY;
  for (let n = 0; n < puts; n++) await call(peer.address, "PUT", `/v1/kv/default/${n}`, { body: "value" });
  await call(peer.address, "PATCH", "/v1/tables/missing", { body: "{}" });
  const after = await scrape();
  const rise = (name) => after[name] - (before[name] ?? 0);
  expect(rise("ringlet_items")).toBe(puts);
  expect(rise("ringlet_stored_bytes")).toBeGreaterThan(puts * "value".length);
  // A put that is slow is sent again, and that is a request too.
  expect(rise('ringlet_requests_total{call="put"}')).toBeGreaterThanOrEqual(puts);
  expect(rise('ringlet_requests_total{call="get"}')).toBe(0);
  expect(rise('ringlet_request_errors_total{code="no-such-table"}')).toBe(1);
  expect(rise('ringlet_request_errors_total{code="unavailable"}')).toBe(0);
  expect(rise('ringlet_http_responses_total{status="204"}')).toBe(puts);
  expect(rise('ringlet_http_responses_total{status="404"}')).toBe(1);
  const buckets = Object.keys(after).filter((name) => name.startsWith("ringlet_request_duration_seconds_bucket"));
  expect(buckets.map(rise)).toEqual(buckets.map(rise).sort((a, b) => a - b));
  expect(rise(buckets.at(-1))).toBe(rise("ringlet_request_duration_seconds_count"));
  expect(rise("ringlet_request_duration_seconds_count")).toBeGreaterThan(0);
  expect(rise("ringlet_request_duration_seconds_sum")).toBeGreaterThan(0);
  expect(after.process_resident_memory_bytes).toBeGreaterThan(0);
});

test("a zone's text stays inside its label", async () => {
  const names = Object.keys(await scrape());
  expect(names.find((name) => name.startsWith("ringlet_info"))).toContain('zone="a \\"b\\"\\\\\\nfake_metric 1"');
  expect(names).not.toContain("fake_metric");
});

test("a gateway shows its own process and port, and no peer's figures", async () => {
  const names = Object.keys(await scrape(box.keep(await startGateway({ join: peer.address, port: 0 }))));
  expect(names).toContain("process_resident_memory_bytes");
  const own = names.filter((name) => name.startsWith("ringlet_")).map((name) => name.split("{")[0]);
  expect([...new Set(own)]).toEqual([
    "ringlet_watchers",
    "ringlet_ready",
    "ringlet_event_streams",
    "ringlet_http_responses_total",
    "ringlet_refusals_total",
    "ringlet_reload_failed",
    "ringlet_certificate_remaining_seconds",
  ]);
});

test("the manual names every metric, and none that does not exist", async () => {
  await call(peer.address, "PUT", "/v1/tables/default/indexes/colour", { body: '{"global": "hashed"}' });
  await expect.poll(scrape, PATIENTLY).toMatchObject({
    'ringlet_index_built_ratio{table="default",field="colour"}': 1,
    'ringlet_index_lag_seconds{table="default",field="colour"}': 0,
  });
  await call(peer.address, "PUT", "/v1/tables/logged", { body: '{"strong": true, "changes": "1h"}' });
  const namesIn = (text) =>
    [...new Set(text.match(/\bringlet_\w+/g).map((name) => name.replace(/_(bucket|sum|count)$/, "")))].sort();
  const manual = readFileSync(new URL("../../docs/monitoring.md", import.meta.url), "utf8");
  expect(namesIn(manual)).toEqual(namesIn(Object.keys(await scrape()).join(" ")));
});

test("a scrape describes its own peer and asks no other, and shows a death and the hints for it", async () => {
  const first = await box.start();
  const others = [await box.start({ join: first.address }), await box.start({ join: first.address })];
  for (const each of [first, ...others]) {
    await expect.poll(() => scrape(each), PATIENTLY).toMatchObject({ ringlet_healthy: 1 });
    expect(Object.keys(await scrape(each)).join()).toContain(`peer="${each.id}"`);
  }
  const db = box.keep(await connect(first.address, { direct: false }));
  await expect.poll(async () => (await db.status()).healthy, PATIENTLY).toBe(true);

  const calls = vi.spyOn(Link.prototype, "call");
  await scrape(first);
  expect(calls.mock.calls.map(([{ name }]) => name)).not.toContain("report");
  await db.status();
  expect(calls.mock.calls.map(([{ name }]) => name)).toContain("report");
  calls.mockRestore();

  await others[1].close();
  await db.put("cart", "figs");
  await expect
    .poll(() => scrape(first), PATIENTLY)
    .toMatchObject({
      'ringlet_members{liveness="alive"}': 2,
      'ringlet_members{liveness="dead"}': 1,
      ringlet_healthy: 0,
      ringlet_hints: 1,
      ringlet_disk_failing: 0,
    });
});
