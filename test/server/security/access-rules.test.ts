// Walks every call, route and DynamoDB operation with every kind of token. One that is added needs its line here.
import { describe, expect, test } from "vitest";
import { OPERATIONS } from "../../../src/dynamodb/operations.js";
import { ROUTES } from "../../../src/http/routes.js";
import { connect } from "../../../src/index.js";
import { ANY_VERSION, commandOf } from "../../../src/model/command.js";
import { TOMBSTONE } from "../../../src/model/content.js";
import { EMPTY_CONTEXT } from "../../../src/model/context.js";
import { keyIn, stampIn } from "../../../src/model/namespace.js";
import { encodeOverwrite } from "../../../src/model/record.js";
import { headPosition, pagePosition } from "../../../src/model/shard.js";
import { packPositions } from "../../../src/model/work.js";
import { provideDecisionsCall } from "../../../src/protocol/decisions.js";
import { topologyCall } from "../../../src/protocol/topology.js";
import { logOf } from "../../../src/ring/change-logs.js";
import { tableNamed } from "../../../src/ring/cluster-map.js";
import { decisionsTableOf } from "../../../src/ring/hidden-tables.js";
import { positionOf, successor } from "../../../src/ring/position.js";
import { RULES } from "../../../src/server/access/rules.js";
import { definition, S, sdkFor, streamsFor } from "../../dynamodb/sdk.js";
import { call } from "../peers.js";
import { securedBy } from "./tokens.js";

const OWN = "tables=own,own-quorum,own-dynamo,own-spare,own-sorted,ringlet-locks";
const GRANTS = {
  reader: "client read-only",
  app: `client ${OWN}`,
  viewer: `client read-only ${OWN}`,
  owner: `admin ${OWN}`,
};
const KINDS = ["root", "full", ...Object.keys(GRANTS)];
/** Who may do each sort of thing: to a table that the limited tokens list, and to another. */
const MAY = {
  anyone: { own: KINDS, other: KINDS },
  read: { own: KINDS, other: ["root", "full", "reader"] },
  write: { own: ["root", "full", "app", "owner"], other: ["root", "full"] },
  lock: { own: ["root", "full", "app", "owner"], other: ["root", "full", "app", "owner"] },
  alter: { own: ["root", "owner"], other: ["root"] },
  snapshot: { own: ["root", "full", "reader"], other: ["root", "full", "reader"] },
  govern: { own: ["root"], other: ["root"] },
};

const { keep, secrets, peer, gateway, ports, linkAs, bearer } = await securedBy(GRANTS);
const root = keep(await connect(peer.address, { token: secrets.root }));
const as = (name) => ({ credentials: { accessKeyId: name, secretAccessKey: secrets[name] } });
const streamSetting = { StreamSpecification: { StreamEnabled: true, StreamViewType: "KEYS_ONLY" } };
const described = {};
for (const name of ["own", "other"]) {
  await (await root.createTable(name, { strong: true, changes: "1h" })).createIndex("n");
  await root.createTable(`${name}-quorum`);
  await root.createTable(`${name}-sorted`, { sort: "number" });
  const made = await sdkFor(peer.address, as("root")).createTable(
    definition(`${name}-dynamo`, ["id:S"], streamSetting),
  );
  const { TableArn, LatestStreamArn: StreamArn } = made.TableDescription;
  const streams = streamsFor(peer.address, as("root"));
  const [{ ShardId }] = (await streams.describeStream({ StreamArn })).StreamDescription.Shards;
  const shard = { StreamArn, ShardId, ShardIteratorType: "LATEST" };
  described[name] = { TableArn, shard, ...(await streams.getShardIterator(shard)) };
}
await root.origin.change(provideDecisionsCall, null);

/** `attempt` gives whether it was refused. */
async function expectAllowed(what, sort, attempt) {
  const allowed = { own: [], other: [] };
  for (const table of ["own", "other"]) {
    for (const kind of KINDS) if (!(await attempt(kind, table))) allowed[table].push(kind);
  }
  expect.soft(allowed, what).toEqual(MAY[sort]);
}

let ticks = 0;

/** For each call, its sort and a request that does no harm if it is let through. */
function callsOn(map, name, namespace) {
  const table = tableNamed(map, name);
  const strong = { position: positionOf(table.id, `k${++ticks}`), hops: 0 };
  const item = { position: positionOf(tableNamed(map, `${name}-quorum`).id, "k"), hops: 0 };
  const stamp = stampIn(namespace, { time: Date.now() * 1024 + ticks, origin: 1 });
  const decider = positionOf(decisionsTableOf(map).id, keyIn(namespace, `d${ticks}`));
  const put = { ...item, stamp, ttlMs: 0, content: TOMBSTONE };
  const command = commandOf({ kind: "delete" });
  const change = { ...strong, stamp, settledThrough: 0, idempotency: 0, command };
  const page = ({ position }) => ({ position, hops: 0, end: successor(position), limit: 1 });
  const attempt = { stamp, age: 1, decider };
  const prepare = { ...strong, attempt, settledThrough: 0, readVersion: ANY_VERSION, returnsItem: true, commands: [] };
  const step = { hops: 0, stamp, generation: 0, settledThrough: 0 };
  const shard = { log: logOf(map, table).id, shard: 0, shards: table.options.changeShards };
  const walk = { index: table.indexes[0].id, fixed: 0, prefixes: [""], places: { start: "", end: "\xff" } };
  return {
    get: ["read", item],
    "strong-get": ["read", strong],
    copies: [
      "read",
      { epoch: 0, wanted: [], checked: [item.position] },
      { epoch: 0, wanted: [item.position], checked: [] },
    ],
    "settled-copies": [
      "read",
      { epoch: 0, wanted: [], checked: [item.position] },
      { epoch: 0, wanted: [item.position], checked: [] },
    ],
    put: ["write", put],
    puts: [
      "write",
      { epoch: map.epoch, puts: [{ ...item, asked: 1, record: encodeOverwrite(put.stamp, put.content) }] },
    ],
    "add-conflicts": ["write", { ...put, after: EMPTY_CONTEXT }],
    "strong-change": ["write", change],
    "strong-command": ["write", change],
    page: ["read", page(item)],
    "strong-page": ["read", page(strong)],
    search: ["read", { table: table.id, walks: [walk], conditions: [], from: "", limit: 1 }],
    count: ["read", { table: table.id, epoch: 1, options: {} }],
    subscribe: ["read", { id: ticks, request: item }],
    notice: ["anyone", 0],
    unsubscribe: ["anyone", 0],
    "keep-subscriptions": ["anyone", undefined],
    "read-log-head": ["read", { position: headPosition(shard), hops: 0, from: 0 }],
    "read-log-page": ["read", { position: pagePosition(shard, 0), hops: 0 }],
    "provide-decisions": ["anyone", null],
    "transaction-read": ["read", { ...strong, withValue: true }],
    "transaction-prepare": ["read", prepare],
    "transaction-prepare of a write": ["write", { ...prepare, commands: [commandOf({ kind: "check" }), command] }],
    "transaction-release": ["read", { ...strong, ...step }],
    "transaction-commit": ["write", { ...step, position: decider, positions: packPositions([strong.position]) }],
    topology: ["anyone", undefined],
    "check-table": ["read", name],
    "latest-epoch": ["anyone", undefined],
    readiness: ["anyone", undefined],
    status: ["anyone", undefined],
    progress: ["anyone", undefined],
    hot: ["anyone", undefined],
    "take-cut": ["snapshot", undefined],
    "lease-cut": ["snapshot", { epoch: 1, ticket: "", action: "release" }],
    "cut-page": ["snapshot", { epoch: 1, span: { start: "\0", end: "\0\0" }, peers: [], needed: 1 }],
    "create-table": ["write", { name, options: {} }],
    "create-index": ["write", { table: name, field: "n", options: {} }],
    "alter-table": ["alter", { name, options: {} }],
    "drop-table": ["alter", { name, id: 0 }],
    "drop-index": ["alter", tableNamed(map, `${name}-quorum`).indexes[0]?.id],
    split: ["alter", item.position],
    "swap-tables": ["govern", []],
    init: ["govern", undefined],
    repair: ["govern", { id: "r" }],
    verify: ["govern", { id: "v" }],
    leave: ["govern", "nobody"],
    remove: ["govern", "nobody"],
    "preview-recovery": ["govern", undefined],
    recover: ["govern", []],
    "accept-damage": ["govern", []],
    plan: ["govern", undefined],
    apply: ["govern", 0],
    cancel: ["govern", null],
    steer: ["govern", {}],
  };
}

const CALLS = Object.values(import.meta.glob("../../../src/protocol/*.ts", { eager: true }))
  .flatMap((module) => Object.values(module))
  .filter((value) => value?.code && ["client", "admin"].includes(value.audience));

const one = (request) => (table) => JSON.stringify({ requests: [{ table, key: "k", ...request }] });
/** For each method of each route, its sort, and a body or a query that it needs. */
const REQUESTS = {
  "GET /v1/kv/T/K": ["read"],
  "PUT /v1/kv/T/K": ["write", "{}"],
  "PATCH /v1/kv/T/K": ["write", '{"set": {"a": 1}}'],
  "DELETE /v1/kv/T/K": ["write"],
  "POST /v1/kv/T/K": ["write", undefined, "?increment=1"],
  "GET /v1/kv/T": ["read"],
  "DELETE /v1/kv/T": ["write", undefined, "?key=n"],
  "GET /v1/watch/T/K": ["read"],
  "GET /v1/changes/T": ["read"],
  "POST /v1/batch": ["write", one({ op: "put", value: 1 })],
  "POST /v1/batch of a get": ["read", one({ op: "get" })],
  "POST /v1/transaction": ["write", one({ op: "put", value: 1 })],
  "POST /v1/transaction of a check": ["read", one({ op: "check", ifAbsent: true })],
  "POST /v1/locks/T": ["lock"],
  "PUT /v1/locks/T": ["lock", undefined, "?holder=h"],
  "DELETE /v1/locks/T": ["lock", undefined, "?holder=h"],
  "GET /v1/tables": ["anyone"],
  "GET /v1/tables/T": ["read"],
  "PUT /v1/tables/T": ["write", "{}"],
  "PATCH /v1/tables/T": ["alter", "{}"],
  "DELETE /v1/tables/T": ["alter"],
  "GET /v1/tables/T/indexes": ["read"],
  "GET /v1/tables/T/indexes/K": ["read"],
  "PUT /v1/tables/T/indexes/K": ["write", "{}"],
  "DELETE /v1/tables/T/indexes/K": ["alter"],
  "GET /v1/status": ["anyone"],
  "GET /v1/ring/T": ["read"],
  "GET /v1/where/T/K": ["read"],
  "GET /v1/moves": ["anyone"],
  "GET /v1/hot": ["anyone"],
  "POST /v1/verify": ["govern"],
  "GET /v1/openapi.json": ["anyone"],
  "GET /metrics": ["anyone"],
  "GET /v1/ready": ["anyone"],
};

function tableFor(what, sort, table) {
  if (sort === "lock") return `lock-${++ticks}`;
  if (what === "DELETE /v1/kv/T") return `${table}-sorted`;
  return sort === "alter" || what === "PUT /v1/tables/T/indexes/K" ? `${table}-quorum` : table;
}

function operationsOn(name) {
  const { TableArn: ResourceArn, shard, ShardIterator } = described[name];
  const TableName = `${name}-dynamo`;
  const Key = { id: S("k") };
  return {
    GetItem: ["read", { TableName, Key }],
    PutItem: ["write", { TableName, Item: Key }],
    UpdateItem: ["write", { TableName, Key }],
    DeleteItem: ["write", { TableName, Key }],
    BatchGetItem: ["read", { RequestItems: { [TableName]: { Keys: [Key] } } }],
    BatchWriteItem: ["write", { RequestItems: { [TableName]: [{ PutRequest: { Item: Key } }] } }],
    TransactGetItems: ["read", { TransactItems: [{ Get: { TableName, Key } }] }],
    TransactWriteItems: ["write", { TransactItems: [{ Put: { TableName, Item: Key } }] }],
    Query: ["read", { TableName, KeyConditionExpression: "id = :k", ExpressionAttributeValues: { ":k": S("k") } }],
    Scan: ["read", { TableName }],
    DescribeTable: ["read", { TableName }],
    ListTables: ["anyone", {}],
    ListTagsOfResource: ["read", { ResourceArn }],
    DescribeTimeToLive: ["read", { TableName }],
    DescribeContinuousBackups: ["read", { TableName }],
    ListStreams: ["anyone", {}],
    DescribeStream: ["read", { StreamArn: shard.StreamArn }],
    GetShardIterator: ["read", shard],
    GetRecords: ["read", { ShardIterator }],
    UpdateTable: ["alter", { TableName: `${name}-spare`, DeletionProtectionEnabled: false }],
    TagResource: ["alter", { ResourceArn, Tags: [{ Key: "a", Value: `${++ticks}` }] }],
    UntagResource: ["alter", { ResourceArn: ResourceArn.replace("-dynamo", "-spare"), TagKeys: ["a"] }],
    UpdateTimeToLive: [
      "alter",
      { TableName: `${name}-spare`, TimeToLiveSpecification: { Enabled: true, AttributeName: "t" } },
    ],
    DeleteTable: ["alter", { TableName: `${name}-spare` }],
    CreateTable: ["write", definition(`${name}-spare`, ["id:S"])],
  };
}

test("every call, route and operation has its rule", async () => {
  const sorted = (names) => [...new Set(names.map((name) => name.replace(/ of .*/, "")))].sort();
  const names = sorted(CALLS.map(({ name }) => name));
  expect(sorted([...RULES.values()].map(({ call }) => call.name))).toEqual(names);
  expect(sorted(Object.keys(callsOn(await root.latestMap(), "own")))).toEqual(names);
  const routes = ROUTES.flatMap(({ path, methods }) => {
    const example = path.source
      .replace(/\(\[\^\/][*+]\)/, "T")
      .replace(/\(\.[*+]\)/, "K")
      .replace(/[\\^$]/g, "");
    return Object.keys(methods).map((method) => `${method} ${example}`);
  });
  expect(sorted(Object.keys(REQUESTS))).toEqual(sorted(routes));
  const operations = [...OPERATIONS.keys()].map((target) => target.split(".")[1]);
  expect(sorted(Object.keys(operationsOn("own")))).toEqual(sorted(operations));
});

describe.each(ports)("%s allows each kind of token just its own", (_, { address }) => {
  test("calls", async () => {
    const links = Object.fromEntries(await Promise.all(KINDS.map(async (kind) => [kind, await linkAs(kind, address)])));
    for (const [what, [sort, ...requests]] of Object.entries(callsOn(root.origin.map, "own"))) {
      const made = CALLS.find(({ name }) => name === what.split(" ")[0]);
      for (const at of requests.keys()) {
        await expectAllowed(what, sort, async (kind, table) => {
          if (what === "drop-index") await root.table(`${table}-quorum`).createIndex("n", { wait: false });
          const link = links[kind];
          const ask = () => {
            const answer = link.ask(made, callsOn(root.origin.map, table, link.remote.namespace)[what][at + 1]);
            // A signal gets no answer but a refusal, which would come before that of a later call.
            return made.isSignal ? Promise.race([answer, link.ask(topologyCall, undefined)]) : answer;
          };
          return (await untilCurrent(what, ask)) === "unauthorized";
        });
      }
    }
    for (const link of Object.values(links)) link.close("done");
  });

  test("routes", async () => {
    for (const [what, [sort, body, query = ""]] of Object.entries(REQUESTS)) {
      const [method, path] = what.split(" ");
      await expectAllowed(what, sort, async (kind, table) => {
        const name = tableFor(what, sort, table);
        if (sort === "alter") await (await root.createTable(name)).createIndex("n", { wait: false });
        if (what === "DELETE /v1/kv/T") await root.table(name).put(["n", 1], 1);
        const given = { headers: bearer(kind), body: body instanceof Function ? body(name) : body, leavesFeeds: true };
        const { status, text } = await call(address, method, path.replace("T", name).replace("K", "n") + query, given);
        expect.soft(status, `${what} as ${kind}: ${text}`).not.toBe(400);
        return status === 401 || text.includes('"code":"unauthorized"');
      });
    }
  });

  test("DynamoDB operations", async () => {
    const admin = sdkFor(peer.address, as("root"));
    const clients = KINDS.map((kind) => [kind, [sdkFor(address, as(kind)), streamsFor(address, as(kind))]]);
    const byKind = Object.fromEntries(clients);
    for (const [what, [sort]] of Object.entries(operationsOn("own"))) {
      const method = what[0].toLowerCase() + what.slice(1);
      await expectAllowed(what, sort, async (kind, table) => {
        const request = operationsOn(table)[what][1];
        // These change a spare table, which is made anew after each that has been let through.
        const isOnSpare = JSON.stringify(request).includes("-spare");
        const spare = definition(`${table}-spare`, ["id:S"], { Tags: [{ Key: "a", Value: "" }] });
        if (isOnSpare && sort === "alter") await admin.createTable(spare).catch(() => {});
        const error = await byKind[kind]
          .find((client) => client[method])
          [method](request)
          .then(
            () => undefined,
            (thrown) => thrown,
          );
        if (error) expect.soft(error.name, `${what} as ${kind}: ${error.message}`).toBe("AccessDeniedException");
        else if (isOnSpare) await root.dropTable(spare.TableName).catch(() => {});
        if (error && isOnSpare && kind === KINDS.at(-1)) await root.dropTable(spare.TableName).catch(() => {});
        return error !== undefined;
      });
    }
  });
});

/** The code that a call fails with, if any, once the port has the map that the request was made by. */
async function untilCurrent(what, ask) {
  for (let tries = 0; tries < 100; tries++) {
    const code = await ask().then(
      () => undefined,
      (error) => error.code ?? Promise.reject(error),
    );
    if (code !== "stale-map") return code;
    for (const kind of ["full", "root"]) await call(gateway.address, "GET", "/v1/tables", { headers: bearer(kind) });
    await root.latestMap();
  }
  throw new Error(`The map stayed out of date for ${what}`);
}
