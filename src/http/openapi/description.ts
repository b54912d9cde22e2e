import { RELEASE } from "../../base/release.js";
import { NOTHING, type Route } from "../endpoint.js";
import { EVENT_STREAM_TYPE } from "../events.js";
import { MERGE_PATCH_TYPE } from "../patches.js";
import { JSON_TYPE } from "../replies.js";
import { inPath, parametersOf } from "./parameters.js";
import { INTEGER, listOf, object, ref, SCHEMAS, type Schema, TEXT, TIME } from "./schemas.js";

const json = (schema: Schema): Schema => ({ content: { [JSON_TYPE]: { schema } } });
const answer = (description: string, schema: Schema): Schema => ({ description, ...json(schema) });

const VALUE = {
  content: { [JSON_TYPE]: { schema: {} }, "text/plain": { schema: TEXT }, "application/octet-stream": {} },
};
const ITEM_HEADERS = {
  headers: {
    ETag: { description: "The version", schema: TEXT },
    "Ringlet-Expires-At": { description: "When the value that was read or changed expires", schema: TIME },
    "Ringlet-Sloppy": { description: "Present if too few replicas answered", schema: { const: "true" } },
  },
};
const WRITTEN = { 204: { description: "Done", ...ITEM_HEADERS } };
const EXISTED = { description: "In a strong table, whether there was a value", schema: { enum: ["true", "false"] } };
const PATCHES = { [JSON_TYPE]: { schema: ref("Patch") }, [MERGE_PATCH_TYPE]: { schema: { type: "object" } } };
const DONE = { 204: { description: "Done" } };
const TABLE = { 200: answer("The table", ref("Table")) };
const OPEN = { security: [] };

const FAILURE = answer(
  "400, 405 or 408 `invalid`, 401 `unauthorized`, 404 `not-found` or `no-such-table`, 412 `condition-failed`, " +
    "413 `too-large`, 429 `overloaded` or 503 `unavailable`: a write did not happen. " +
    "504 `outcome-unknown`: it may have",
  ref("Error"),
);

function operation(operationId: string, summary: string, responses: Schema, rest: Schema = {}): Schema {
  const failure = { $ref: "#/components/responses/Failure" };
  return { operationId, summary, ...rest, responses: { ...responses, default: failure } };
}

function view(operationId: string, summary: string, schema: Schema, rest?: Schema): Schema {
  return { get: operation(operationId, summary, { 200: answer(summary, schema) }, rest) };
}

function page(operationId: string, summary: string, type: string, rest?: Schema): Schema {
  const content = { [type]: { schema: TEXT } };
  return { get: operation(operationId, summary, { 200: { description: summary, content } }, rest) };
}

const ITEMS = {
  "/v1/kv/{table}/{key}": {
    get: operation("getItem", "Reads a value", {
      200: { description: "The bytes that were stored", ...VALUE, ...ITEM_HEADERS },
      304: { description: "It is still at that version", ...ITEM_HEADERS },
      404: { ...answer("No value, or no such table", ref("NoSingleValue")), ...ITEM_HEADERS },
      409: { ...answer("Merge these values and write after this version", ref("NoSingleValue")), ...ITEM_HEADERS },
    }),
    put: operation("putItem", "Stores a value of up to 1 MiB", WRITTEN, { requestBody: VALUE }),
    delete: operation("deleteItem", "Deletes a value, whether or not there is one", {
      204: { description: "Done", headers: { ...ITEM_HEADERS.headers, "Ringlet-Existed": EXISTED } },
    }),
    patch: operation(
      "patchItem",
      "Changes parts of a JSON value in a strong table",
      { 200: { ...answer("The new value", {}), ...ITEM_HEADERS } },
      { requestBody: { required: true, content: PATCHES } },
    ),
    post: operation(
      "incrementItem",
      "In a strong table, adds to an integer, from 0 if absent, or renews an item's ttl",
      {
        204: { description: "It was touched", ...ITEM_HEADERS },
        200: { ...answer("The new number", INTEGER), ...ITEM_HEADERS },
      },
    ),
  },
  "/v1/kv/{table}": {
    ...view("listItems", "One page of a scan, a query or a find, or its count", { oneOf: [ref("Page"), ref("Count")] }),
    delete: operation("deleteAll", "Deletes every item of `key`, which is required. Not atomic", {
      200: answer("How many there were", object({ deleted: INTEGER })),
    }),
  },
  "/v1/locks/{lock}": {
    post: operation("takeLock", "Takes a lock for its ttl, 30s unless given. 412 if another holds it", {
      200: answer("It is held", object({ holder: TEXT, fence: INTEGER })),
    }),
    put: operation("renewLock", "Holds a lock for its ttl from now. 412 if it was lost", DONE),
    delete: operation("releaseLock", "Frees a lock. 412 if it was lost", DONE),
  },
  "/v1/watch/{table}/{key}": page(
    "watchItem",
    "Server-sent events: the item now, and then each newer state. The data is an `Item`, with no value while it is absent",
    EVENT_STREAM_TYPE,
  ),
  "/v1/changes/{table}": page(
    "followChanges",
    "Server-sent events: every put, delete and expiry. The data is a `Change`, and the id its cursor. 410 if that has expired",
    EVENT_STREAM_TYPE,
  ),
  "/v1/batch": {
    post: operation(
      "batch",
      "Runs many requests. Each succeeds or fails alone",
      { 200: answer("A result for each request, in order", ref("BatchResults")) },
      { requestBody: { required: true, ...json(ref("Batch")) } },
    ),
  },
  "/v1/transaction": {
    post: operation(
      "transaction",
      "Runs requests on up to 100 items of strong tables, as one. All succeed, or nothing is written",
      { 200: answer("A result for each request, in order", ref("TransactionResults")) },
      { requestBody: { required: true, ...json(ref("Transaction")) } },
    ),
  },
};

const TABLES = {
  "/v1/tables": view("listTables", "Every table", object({ tables: listOf(ref("Table")) })),
  "/v1/tables/{table}": {
    get: operation("describeTable", "Describes a table", TABLE),
    put: operation("createTable", "Creates a table, or finds one with the options given", TABLE, {
      requestBody: json(ref("TableRequest")),
    }),
    patch: operation("alterTable", "Alters a table", TABLE, { requestBody: json(ref("TableRequest")) }),
    delete: operation("dropTable", "Destroys a table and its items", DONE),
  },
  "/v1/tables/{table}/indexes": view("listIndexes", "A table's indexes", object({ indexes: listOf(ref("Index")) })),
  "/v1/tables/{table}/indexes/{field}": {
    ...view("describeIndex", "An index, and how far it is built", ref("Index")),
    put: operation(
      "createIndex",
      "Creates an index",
      { 200: answer("It is built", ref("Index")), 202: answer("It is still being built", ref("Index")) },
      { requestBody: json(ref("IndexRequest")) },
    ),
    delete: operation("dropIndex", "Drops an index", DONE),
  },
};

const MONITORING = {
  "/v1/status": view("status", "The cluster as this peer sees it", ref("Status")),
  "/v1/ring/{table}": view("ring", "A table's ranges, in order", object({ ranges: listOf(ref("Range")) })),
  "/v1/where/{table}/{key}": view("where", "Where a key lives, or would", ref("Location")),
  "/v1/moves": view("moves", "The moves under way", ref("Moves")),
  "/v1/hot": view("hot", "Load and hot spots", ref("Hot")),
  "/v1/verify": {
    post: operation("verify", "Reads every block of every peer, and answers when all have finished", {
      200: answer("What was found", ref("Verification")),
    }),
  },
  "/v1/live": view("live", "The process answers", object({ live: { const: true } }), OPEN),
  "/v1/ready": view("ready", "This peer or gateway can serve", object({ ready: { const: true } }), OPEN),
  "/v1/openapi.json": view("openApi", "This description", { type: "object" }),
  "/metrics": page("metrics", "This peer's metrics, for Prometheus", "text/plain"),
  "/": page("dashboard", "The dashboard", "text/html", OPEN),
};

/** Adds to each operation the parameters that its route declares. */
function withParameters(routes: readonly Route[], template: string, operations: Schema): Schema {
  const example = template.replace(/\{\w+\}/g, "x");
  const { methods } = routes.find(({ path }) => path.test(example)) ?? {};
  const described = Object.entries(operations).map(([method, operation]) => {
    const parameters = parametersOf(methods?.[method.toUpperCase()] ?? NOTHING);
    return [method, { ...(operation as Schema), parameters }];
  });
  return { parameters: inPath(template), ...Object.fromEntries(described) };
}

export function describeApi(routes: readonly Route[]): Schema {
  const paths = Object.entries({ ...ITEMS, ...TABLES, ...MONITORING });
  return {
    openapi: "3.1.0",
    info: {
      title: "Ringlet",
      version: RELEASE,
      description:
        "Any peer takes any request. HEAD works wherever GET does. Only a cluster with secrets needs a token.",
      license: { name: "MIT", identifier: "MIT" },
    },
    security: [{ bearer: [] }, { basic: [] }, {}],
    paths: Object.fromEntries(paths.map(([path, operations]) => [path, withParameters(routes, path, operations)])),
    components: {
      schemas: SCHEMAS,
      responses: { Failure: { ...FAILURE, headers: { ETag: ITEM_HEADERS.headers.ETag } } },
      securitySchemes: {
        bearer: { type: "http", scheme: "bearer" },
        basic: { type: "http", scheme: "basic", description: "Any name, and a token as the password" },
      },
    },
  };
}
