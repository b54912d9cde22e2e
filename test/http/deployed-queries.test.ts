// The queries in `deploy`, against what a real peer exposes. A query on a name that does not exist gives no error in
// Prometheus: its panel stays empty, and its alert never fires.
import { readFileSync } from "node:fs";
import { beforeAll, expect, test, vi } from "vitest";
import { call, sandbox } from "../server/peers.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const rules = read("deploy/prometheus-alerts.yaml").split("- alert: ").slice(1);
const dashboard = JSON.parse(read("deploy/grafana-dashboard.json"));
const all = (text, pattern) => [...text.matchAll(pattern)].map((match) => match.slice(1));

const ADDED_BY_PROMETHEUS = ["job", "instance"];
const WORDS = ["sum", "min", "max", "by", "or", "rate", "histogram_quantile", "label_values"];
const box = sandbox();
/** For each name, the labels of each of its series. */
const series = new Map([["up", [{}]]]);

beforeAll(async () => {
  const { address } = await box.start();
  await call(address, "PUT", "/v1/tables/default/indexes/colour", { body: '{"global": "hashed"}' });
  await call(address, "PUT", "/v1/tables/logged", { body: '{"strong": true, "changes": "1h"}' });
  const scrape = async () => (await call(address, "GET", "/metrics")).text;
  await vi.waitFor(
    async () => expect(await scrape()).toMatch(/^ringlet_index_lag_seconds\{[\s\S]*^ringlet_change_log_bytes\{/m),
    { timeout: 40_000 },
  );
  for (const [name, labels = ""] of all(await scrape(), /^(\w+)(\{.*\})? /gm)) {
    series.set(name, [...(series.get(name) ?? []), Object.fromEntries(all(labels, /(\w+)="(.*?)"/g))]);
  }
});

/** `shown` are the labels that its legend or its message uses. */
function mistakesIn(query, shown = []) {
  const mistakes = [];
  const grouped = all(query, /\bby \((.*?)\)/g).map(([labels]) => labels.split(", "));
  const bare = query.replace(/\bby \(.*?\)|\[.*?\]|, (job|instance)\)$/g, " ");
  const selectors = all(bare, /(rate\()?\b([a-z]\w*)(\{.*?\})?/g).filter(([, name]) => !WORDS.includes(name));
  if (selectors.length === 0) mistakes.push("no metric");
  for (const [isRate, name, matchers = ""] of selectors) {
    const found = series.get(name);
    if (!found) {
      mistakes.push(`no metric ${name}`);
      continue;
    }
    if (isRate && !/_(total|bucket)$/.test(name)) mistakes.push(`${name} is no counter`);
    const isOwn = (label) => !ADDED_BY_PROMETHEUS.includes(label);
    for (const label of [...grouped.flat(), ...shown].filter(isOwn)) {
      if (!found.some((labels) => label in labels)) mistakes.push(`${name} has no label ${label}`);
    }
    for (const [label, values] of all(matchers, /(\w+)=~?"(.*?)"/g).filter(([label]) => isOwn(label))) {
      const absent = values.split("|").filter((value) => !found.some((labels) => labels[label] === value));
      mistakes.push(...absent.map((value) => `${name} has no ${label} ${value}`));
    }
  }
  for (const label of shown)
    if (grouped.some((kept) => !kept.includes(label))) mistakes.push(`${label} is summed away`);
  return mistakes;
}

test.each([
  ["ringlet_healty == 0", [], "no metric ringlet_healty"],
  ['ringlet_members{liveness=~"dead|gone"}', [], "ringlet_members has no liveness gone"],
  ["sum by (table) (ringlet_items)", [], "ringlet_items has no label table"],
  ["rate(ringlet_items[5m])", [], "ringlet_items is no counter"],
  ["max by (job) (ringlet_index_lag_seconds)", ["table"], "table is summed away"],
])("the check finds the mistake in %s", (query, shown, mistake) => {
  expect(mistakesIn(query, shown)).toEqual([mistake]);
});

test("every alert asks for what a peer exposes, and the manual lists just those", () => {
  const names = rules.map((rule) => rule.split("\n")[0]);
  for (const [at, rule] of rules.entries()) {
    const [, query] = /expr: >?([\s\S]*?)\n +(for|labels):/.exec(rule);
    expect(mistakesIn(query, all(rule, /\$labels\.(\w+)/g).flat()), names[at]).toEqual([]);
  }
  expect(
    all(read("docs/monitoring.md"), /^\| `(Ringlet\w+)`/gm)
      .flat()
      .sort(),
  ).toEqual(names.sort());
});

test("every panel and variable of the Grafana dashboard asks for what a peer exposes", () => {
  const panels = dashboard.panels.filter(({ type }) => type !== "row");
  expect(panels.length).toBeGreaterThan(0);
  for (const { title, targets } of panels) {
    for (const { expr, legendFormat = "" } of targets) {
      expect(mistakesIn(expr, all(legendFormat, /\{\{(\w+)\}\}/g).flat()), title).toEqual([]);
    }
  }
  for (const { type, query } of dashboard.templating.list) if (type === "query") expect(mistakesIn(query)).toEqual([]);
});
