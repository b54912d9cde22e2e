// HTTP gets from one peer of three under wrk, in turn with a server that does nothing but answer.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Command } from "commander";
import { wholeNumber } from "../src/cli/flags.js";
import { forEachIndex } from "../src/tools/bench/closed-loop.js";
import { Dataset, keyAt } from "../src/tools/bench/dataset.js";
import { LocalCluster } from "./local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, verdict } from "./markdown.js";
import { median } from "./targets.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./versus/servers.js";

const KEYS = 100_000;
const CHECKED_KEYS = 500;
const WARM_UP_SECONDS = 2;
const TARGET = 0.4;

const { connections, seconds, runs } = new Command("bench:http")
  .option("--connections <count>", "each has one request at a time", wholeNumber(1, 4096), 256)
  .option("--seconds <count>", "for a run", wholeNumber(1, 600), 5)
  .option("--runs <count>", "for each server", wholeNumber(1, 99), 3)
  .parse()
  .opts<{ connections: number; seconds: number; runs: number }>();

const BARE_SERVER = `
  const body = Buffer.alloc(100, "v");
  require("node:http").createServer((_, response) => response.end(body)).listen(process.argv[1], "127.0.0.1");`;

/** It has no `response` hook, which would slow wrk, and so flatter the slower server. */
const WRK_SCRIPT = `
  local requests = {}
  function init(args)
    for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
    math.randomseed(os.time())
  end
  function request() return requests[math.random(#requests)] end
  function done(summary, latency)
    local e = summary.errors
    print(summary.requests, summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout)
  end`;

interface Run {
  readonly requests: number;
  readonly perSecond: number;
  readonly p99Ms: number;
}

const dir = scratchDirectory();
const [script, paths] = [join(dir, "gets.lua"), join(dir, "paths")];
const pathOf = (key: string): string => `/v1/kv/default/${key}`;
writeFileSync(script, WRK_SCRIPT);
writeFileSync(paths, Array.from({ length: KEYS }, (_, index) => pathOf(keyAt(index))).join("\n"));

async function wrk(address: string, runSeconds: number): Promise<Run> {
  const args = [
    "-t1",
    `-c${connections}`,
    `-d${runSeconds}s`,
    "--timeout=10s",
    "-s",
    script,
    `http://${address}`,
    "--",
    paths,
  ];
  const { stdout } = await promisify(execFile)("wrk", args);
  const [requests = 0, durationUs = 0, p99Us = 0, errors] =
    stdout.trim().split("\n").at(-1)?.split("\t").map(Number) ?? [];
  if (errors !== 0 || requests === 0) throw new Error(`Requests to ${address} failed:\n${stdout}`);
  return { requests, perSecond: (requests * 1e6) / durationUs, p99Ms: p99Us / 1000 };
}

/** wrk takes any status below 400 for success, so the peer's own counts are checked too. */
async function checkAllWere200(address: string, requests: number): Promise<void> {
  const metrics = await (await fetch(`http://${address}/metrics`)).text();
  const counts = [...metrics.matchAll(/http_responses_total\{status="(\d+)"\} (\d+)/g)];
  const isRight = ([, status, count]: string[]): boolean =>
    status === "200" ? Number(count) >= requests : count === "0";
  if (counts.length > 0 && counts.every(isRight)) return;
  throw new Error(`Not all of ${requests} responses were 200:\n${counts.map(([line]) => line).join("\n")}`);
}

const cluster = await LocalCluster.open(dir);
const peer = cluster.peers[0].address;
const dataset = new Dataset(
  { read: (key) => cluster.db.get(key), write: (key, value) => cluster.db.put(key, value) },
  KEYS,
);
await dataset.load();
await forEachIndex(CHECKED_KEYS, { callers: 16 }, async (index) => {
  const text = await (await fetch(`http://${peer}${pathOf(keyAt(index))}`)).text();
  if (text !== dataset.valueAt(index)) throw new Error(`A get gave ${text}`);
});
const [barePort] = await freePorts(1);
const bare = `127.0.0.1:${barePort}`;
await startServer(process.execPath, ["-e", BARE_SERVER, String(barePort)]);
await eventually(() => fetch(`http://${bare}`));
await cluster.rest();

const [ours, theirs]: [Run[], Run[]] = [[], []];
for (const address of [peer, bare]) await wrk(address, WARM_UP_SECONDS);
for (let run = 0; run < runs; run++) {
  ours.push(await wrk(peer, seconds));
  theirs.push(await wrk(bare, seconds));
}
await checkAllWere200(
  peer,
  ours.reduce((sum, { requests }) => sum + requests, 0),
);
await cluster.stop();

const ratesOf = (own: Run[]): number[] => own.map(({ perSecond }) => perSecond);
const cellsOf = (own: Run[]): string[] => [
  ...medianAndSpread(ratesOf(own)),
  figure(median(own.map(({ p99Ms }) => p99Ms)), 1),
];
const ratio = median(ratesOf(ours)) / median(ratesOf(theirs));
printParagraph(
  `wrk with ${connections} connections and ${figure(KEYS)} keys chosen uniformly, 100-byte bodies, and the median of`,
  `${runs} runs of ${seconds} s. Every response was a 200.`,
);
printMarkdownTable(
  ["Server", "Per second", "Spread", "p99 ms", "Ratio", "Target"],
  [
    ["Bare `node:http`", ...cellsOf(theirs), "", ""],
    [
      "One peer of three, reading two copies",
      ...cellsOf(ours),
      `${figure(ratio, 2)}×`,
      verdict(`${TARGET}×`, ratio >= TARGET),
    ],
  ],
);
// The bare server would keep this process alive.
process.exit();
