// The ways in, behind one interface, so that each feature is written once.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { Database } from "../../dist/client/index.js";
import { MERGING_TWINS } from "../kept-cluster.js";
import { BIN } from "../local-cluster.js";
import { PLAIN_ENV } from "../versus/servers.js";

export interface Found {
  readonly value?: unknown;
  readonly version: string;
}

export interface Conditions {
  readonly ttl?: string;
  readonly after?: string;
  readonly ifVersion?: string;
}

export interface Listed {
  readonly key: string;
  readonly value?: unknown;
}

interface Addition {
  readonly add: Record<string, number>;
}

/** With `where` a find, with `key` a query, and otherwise a scan. */
export interface Wish {
  readonly limit: number;
  readonly key?: string;
  readonly where?: string;
  readonly prefix?: string;
  readonly cursor?: string;
}

/** Every method fails by rejecting. A way leaves out what it does not offer. */
export interface Way {
  /** Where that is fewer than a cell would use. */
  readonly maxCallers?: number;
  get(table: string, key: string): Promise<Found | undefined>;
  put(table: string, key: string, value: string, conditions?: Conditions): Promise<Found>;
  delete(key: string): Promise<unknown>;
  increment(table: string, key: string): Promise<number>;
  list(table: string, wish: Wish): Promise<{ items: readonly Listed[]; cursor?: string | undefined }>;
  count(table: string, where: string): Promise<number>;
  patch(table: string, key: string, patch: Addition, condition: string): Promise<unknown>;
  /** Patches all of them at once. */
  transaction?(table: string, keys: readonly string[], patch: Addition): Promise<unknown>;
  dynamodb?(operation: string, request: object): Promise<unknown>;
  update?(key: string, change: (value: unknown) => string): Promise<Found>;
  getMany?(keys: readonly string[]): Promise<readonly (Found | undefined)[]>;
  putMany?(entries: readonly (readonly [string, string])[]): Promise<readonly Found[]>;
  import?(path: string): Promise<unknown>;
  export?(table: string): AsyncIterable<string>;
}

export function library(db: Database): Way {
  return {
    get: (table, key) => db.table(table).get(key),
    put: (table, key, value, conditions) => db.table(table).put(key, value, conditions),
    delete: (key) => db.delete(key),
    increment: (table, key) => db.table(table).increment(key),
    list(name, { key, where, ...options }) {
      const table = db.table(name);
      return (where ? table.find([where], options) : key ? table.query(key, options) : table.scan(options)).page();
    },
    count: (table, where) => db.table(table).find([where]).count(),
    patch: (table, key, patch, condition) => db.table(table).patch(key, patch, { if: [condition] }),
    transaction: (table, keys, patch) =>
      db.transaction((tx) => {
        for (const key of keys) tx.table(table).patch(key, patch);
      }),
    update: (key, change) => db.update(key, change, MERGING_TWINS),
    getMany: (keys) => db.getMany(keys),
    putMany: (entries) => db.putMany(entries),
  };
}

export function http(address: string): Way {
  const [host, port] = address.split(":");
  const agent = new Agent({ keepAlive: true });
  const send = (
    method: string,
    path: string,
    headers = {},
    body?: string,
  ): Promise<{ value: string; version: string }> =>
    new Promise((resolve, reject) => {
      const sent = request({ host, port, agent, method, path, headers }, (response) => {
        const chunks: Buffer[] = [];
        response.on("error", reject).on("data", (chunk) => chunks.push(chunk));
        response.on("end", () => {
          const value = Buffer.concat(chunks).toString();
          if (response.statusCode !== 200 && response.statusCode !== 204) reject(new Error(value));
          else resolve({ value, version: response.headers.etag?.slice(1, -1) ?? "" });
        });
      });
      sent.on("error", reject).end(body);
    });
  const item = (table: string, key: string): string => `/v1/kv/${table}/${encodeURIComponent(key)}`;
  const batch = async (requests: object[]): Promise<Found[]> => {
    const { results } = JSON.parse((await send("POST", "/v1/batch", {}, JSON.stringify({ requests }))).value);
    for (const { error } of results) if (error) throw new Error(error.message);
    return results;
  };
  return {
    get: (table, key) => send("GET", item(table, key)),
    put(table, key, value, { ttl, after, ifVersion } = {}) {
      const conditions = { ...(after && { "ringlet-after": after }), ...(ifVersion && { "if-match": ifVersion }) };
      return send(
        "PUT",
        item(table, key) + (ttl ? `?ttl=${ttl}` : ""),
        { "content-type": "text/plain", ...conditions },
        value,
      );
    },
    delete: (key) => send("DELETE", item("default", key)),
    increment: async (table, key) => Number((await send("POST", `${item(table, key)}?increment=1`)).value),
    list: async (table, wish) =>
      JSON.parse((await send("GET", `/v1/kv/${table}?${new URLSearchParams(Object.entries(wish))}`)).value),
    count: async (table, where) =>
      JSON.parse((await send("GET", `/v1/kv/${table}?${new URLSearchParams({ where, count: "true" })}`)).value).count,
    patch: (table, key, patch, condition) =>
      send(
        "PATCH",
        `${item(table, key)}?if=${encodeURIComponent(condition)}`,
        { "content-type": "application/json" },
        JSON.stringify(patch),
      ),
    async dynamodb(operation, body) {
      const headers = {
        "content-type": "application/x-amz-json-1.0",
        "x-amz-target": `DynamoDB_20120810.${operation}`,
      };
      return JSON.parse((await send("POST", "/", headers, JSON.stringify(body))).value);
    },
    getMany: (keys) => batch(keys.map((key) => ({ op: "get", key }))),
    putMany: (entries) => batch(entries.map(([key, value]) => ({ op: "put", key, value }))),
  };
}

/** One process for each request, as a shell script has. */
export function commandLine(address: string): Way {
  const launch = (args: string[], input = ""): { stdout: Readable; done: Promise<string> } => {
    const child = spawn(process.execPath, [BIN, ...args, `--peer=${address}`], { env: PLAIN_ENV });
    // One that ends without reading has its exit code to say why.
    child.stdin.on("error", () => {}).end(input);
    const done = Promise.all([text(child.stderr), once(child, "exit")]).then(([remarks, [code]]) =>
      code === 0 ? remarks : Promise.reject(new Error(`ringlet ${args[0]} exited with ${code}: ${remarks}`)),
    );
    return { stdout: child.stdout, done };
  };
  const run = async <Line>(args: string[], input?: string): Promise<{ lines: Line[]; remarks: string }> => {
    const { stdout, done } = launch([...args, "--json"], input);
    const [output, remarks] = await Promise.all([text(stdout), done]);
    return { lines: output.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : [])), remarks };
  };
  const answer = async (args: string[], input?: string): Promise<Found> => (await run(args, input)).lines[0] as Found;
  const flags = (options: object): string[] =>
    Object.entries(options).map(([name, value]) => `--${name.replace("ifVersion", "if-version")}=${value}`);
  return {
    maxCallers: 1,
    get: (table, key) => answer(["get", key, ...flags({ table })]),
    put: (table, key, value, conditions) => answer(["put", key, ...flags({ table, ...conditions })], value),
    delete: (key) => answer(["delete", key]),
    increment: async (table, key) => Number((await answer(["increment", key, ...flags({ table })])).value),
    async list(table, { key, where, ...options }) {
      const command = where ? ["find", where] : key ? ["query", key] : ["scan"];
      const { lines, remarks } = await run<Listed>([...command, ...flags({ table, ...options })]);
      return { items: lines, cursor: remarks ? JSON.parse(remarks).cursor : undefined };
    },
    async count(table, where) {
      const { lines } = await run<{ count: number }>(["find", where, "--count", ...flags({ table })]);
      return lines[0]?.count as number;
    },
    patch: (table, key, patch, condition) =>
      answer(["patch", key, JSON.stringify(patch), ...flags({ table, if: condition })]),
    import: (path) => run(["import", path]),
    async *export(table) {
      const { stdout, done } = launch(["export", ...flags({ table })]);
      try {
        yield* createInterface({ input: stdout });
      } finally {
        stdout.destroy();
        await done;
      }
    },
  };
}
