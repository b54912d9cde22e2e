// The DynamoDB API of one peer of three under wrk, in turn with dynalite.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import { Command } from "commander";
import { wholeNumber } from "../src/cli/flags.js";
import { forEachIndex } from "../src/tools/bench/closed-loop.js";
import { LocalCluster } from "./local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, verdict } from "./markdown.js";
import { median } from "./targets.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./versus/servers.js";

const ITEMS = 10_000;
const QUERIED = 20;
const NEW_TABLES = 5;
const NEW_TABLE_TARGET_MS = 200;

const { connections, seconds, runs, warmUp, only } = new Command("bench:dynamodb")
  .option("--connections <count>", "each has one request at a time", wholeNumber(1, 4096), 256)
  .option("--seconds <count>", "for a run", wholeNumber(1, 600), 3)
  .option("--runs <count>", "for each server and operation", wholeNumber(1, 99), 3)
  .option("--warm-up <seconds>", "of each operation on each server, before its runs", wholeNumber(1, 600), 6)
  .option("--only <operations>", "such as GetItem,Query")
  .parse()
  .opts<{ connections: number; seconds: number; runs: number; warmUp: number; only?: string }>();

/** dynalite wants a signature's shape. Neither server checks one. */
const HEADERS = {
  "Content-Type": "application/x-amz-json-1.0",
  "X-Amz-Date": "20300101T000000Z",
  Authorization: "AWS4-HMAC-SHA256 Credential=a/20300101/r/dynamodb/aws4_request, SignedHeaders=host, Signature=0",
};

/** Each request has an invocation id of its own, as an SDK's has, so Ringlet pays for remembering them. */
const WRK_SCRIPT = `
  local heads, count, run = {}, 0, ""
  function init(args)
    local headers = { ${Object.entries(HEADERS).map(([name, value]) => `["${name}"] = "${value}"`)} }
    headers["X-Amz-Target"] = "DynamoDB_20120810." .. args[2]
    for body in io.lines(args[1]) do heads[#heads + 1] = wrk.format("POST", "/", headers, body):sub(18) end
    run = "POST / HTTP/1.1\\r\\namz-sdk-invocation-id: " .. args[3] .. "-"
    math.randomseed(os.time())
  end
  function request()
    count = count + 1
    return run .. count .. "\\r\\n" .. heads[math.random(#heads)]
  end
  function done(summary)
    local e = summary.errors
    print(summary.requests, summary.duration, e.connect + e.read + e.write + e.status + e.timeout)
  end`;

const TableName = "items";
const keyAt = (at: number) => ({ pk: { S: `key-${Math.floor(at / QUERIED)}` }, sk: { S: `sort-${at % QUERIED}` } });
const itemAt = (at: number) => ({ ...keyAt(at), text: { S: String(at).padEnd(100, "v") }, hits: { N: "0" } });
const WORKLOADS: Record<string, { readonly target: number; request(at: number): object }> = {
  GetItem: { target: 2, request: (at) => ({ TableName, Key: keyAt(at), ConsistentRead: true }) },
  Query: {
    target: 2,
    request: (at) => ({
      TableName,
      KeyConditionExpression: "pk = :k",
      ExpressionAttributeValues: { ":k": keyAt(at).pk },
    }),
  },
  PutItem: { target: 1.3, request: (at) => ({ TableName, Item: itemAt(at) }) },
  UpdateItem: {
    target: 1.3,
    request: (at) => ({
      TableName,
      Key: keyAt(at),
      UpdateExpression: "SET hits = hits + :one",
      ConditionExpression: "attribute_exists(pk)",
      ExpressionAttributeValues: { ":one": { N: "1" } },
    }),
  },
};

async function send(address: string, operation: string, request: object): Promise<{ Count?: number }> {
  const headers = { ...HEADERS, "X-Amz-Target": `DynamoDB_20120810.${operation}` };
  const response = await fetch(`http://${address}`, { method: "POST", headers, body: JSON.stringify(request) });
  if (!response.ok) throw new Error(`${operation} failed: ${await response.text()}`);
  return response.json() as Promise<{ Count?: number }>;
}

/** Gives the milliseconds until its first item is stored. */
async function createTable(address: string, name: string): Promise<number> {
  const began = performance.now();
  await send(address, "CreateTable", {
    TableName: name,
    AttributeDefinitions: ["pk", "sk"].map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
    KeySchema: ["pk", "sk"].map((AttributeName, at) => ({ AttributeName, KeyType: at === 0 ? "HASH" : "RANGE" })),
    BillingMode: "PAY_PER_REQUEST",
  });
  await eventually(() => send(address, "PutItem", { TableName: name, Item: itemAt(0) }));
  return performance.now() - began;
}

const dir = scratchDirectory();
const [script, bodies] = [join(dir, "requests.lua"), join(dir, "bodies")];
writeFileSync(script, WRK_SCRIPT);

async function wrk(address: string, operation: string, runSeconds: number): Promise<number> {
  const flags = ["-t1", `-c${connections}`, `-d${runSeconds}s`, "--timeout=10s", "-s", script];
  const { stdout } = await promisify(execFile)("wrk", [
    ...flags,
    `http://${address}`,
    "--",
    bodies,
    operation,
    crypto.randomUUID(),
  ]);
  const [requests = 0, durationUs = 0, errors] = stdout.trim().split("\n").at(-1)?.split("\t").map(Number) ?? [];
  if (errors !== 0 || requests === 0) throw new Error(`Requests to ${address} failed:\n${stdout}`);
  return (requests * 1e6) / durationUs;
}

const cluster = await LocalCluster.open(dir);
const [port] = await freePorts(1);
const [ringlet, dynalite] = [cluster.peers[0].address, `127.0.0.1:${port}`];
const flags = ["--host=127.0.0.1", `--port=${port}`, `--path=${join(dir, "dynalite")}`, "--createTableMs=0"];
await startServer(process.execPath, [createRequire(import.meta.url).resolve("dynalite/cli.js"), ...flags]);
await eventually(() => send(dynalite, "ListTables", {}));

for (const address of [ringlet, dynalite]) {
  await createTable(address, TableName);
  await forEachIndex(ITEMS / QUERIED, { callers: 8 }, async (key) => {
    const puts = Array.from({ length: QUERIED }, (_, at) => ({ PutRequest: { Item: itemAt(key * QUERIED + at) } }));
    await send(address, "BatchWriteItem", { RequestItems: { [TableName]: puts } });
  });
  const { Count } = await send(address, "Query", WORKLOADS.Query?.request(ITEMS - 1) ?? {});
  if (Count !== QUERIED) throw new Error(`A query of ${address} gave ${Count} items`);
}

const rows: string[][] = [];
for (const [operation, { target, request }] of Object.entries(WORKLOADS)) {
  if (only && !only.split(",").includes(operation)) continue;
  writeFileSync(bodies, Array.from({ length: ITEMS }, (_, at) => JSON.stringify(request(at))).join("\n"));
  const [ours, theirs]: [number[], number[]] = [[], []];
  // Node compiles for the first seconds of a new kind of load, and does so in three peers against one dynalite.
  for (const address of [ringlet, dynalite]) await wrk(address, operation, warmUp);
  for (let run = 0; run < runs; run++) {
    ours.push(await wrk(ringlet, operation, seconds));
    await cluster.restAtMost(1000, 100);
    theirs.push(await wrk(dynalite, operation, seconds));
  }
  const ratio = median(ours) / median(theirs);
  const cells = [...medianAndSpread(ours), ...medianAndSpread(theirs), `${figure(ratio, 2)}×`];
  rows.push([operation, ...cells, verdict(`${target}×`, ratio >= target)]);
}
const waits: number[] = [];
while (waits.length < NEW_TABLES) waits.push(await createTable(ringlet, `new-${waits.length}`));
await cluster.stop();

printParagraph(
  `wrk with ${connections} connections and ${figure(ITEMS)} items of about 130 bytes chosen uniformly, and the median of`,
  `${runs} runs of ${seconds} s after ${warmUp} s to warm up. Ringlet syncs three copies, and dynalite keeps one, unsynced. A query gives ${QUERIED} items.`,
);
printMarkdownTable(["Per second", "Ringlet", "Spread", "dynalite", "Spread", "Ratio", "Target"], rows);
const slowest = Math.max(...waits);
printParagraph(
  `The slowest of ${NEW_TABLES} new tables held an item ${figure(slowest)} ms after CreateTable was sent:`,
  verdict(`${NEW_TABLE_TARGET_MS} ms`, slowest <= NEW_TABLE_TARGET_MS),
);
// dynalite would keep this process alive.
process.exit();
