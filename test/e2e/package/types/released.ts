// All of this compiles against release 0.1.0, and must go on compiling. It is never run.
import { readFileSync } from "node:fs";
import {
  type ConnectOptions,
  connect,
  type Database,
  type FindOptions,
  type GetOptions,
  type IndexOptions,
  type Key,
  type PutOptions,
  startPeer,
  type Table,
  type TableRequest,
  type Where,
} from "ringlet";
import { startCluster } from "ringlet/testing";

interface Task {
  id: number;
  status: string;
}
interface Guitar {
  colour: string;
  price: number;
  tags?: string[];
  maker: { name: string } | null;
}
declare const db: Database;
declare const task: Task;
declare const text: string;
declare const cursor: string | undefined;
declare function show(...values: unknown[]): void;

export async function fromTheDocs() {
  const tasks = await db.createTable<Task>("tasks", { sort: "number" });
  await tasks.put(["tenant:7", task.id], task);
  for await (const { sort, value } of tasks.query("tenant:7", { reverse: true, limit: 20 })) show(sort, value);
  show(await tasks.query("tenant:7", { limit: 20, cursor }).page());

  const guitars = db.table<Guitar>("guitars");
  await guitars.createIndex("colour");
  await guitars.createIndex("maker.name", { global: "hashed" });
  await guitars.createIndex("price", { type: "number" });
  for await (const item of guitars.find({ colour: "red", "maker.name": "Fender", price: { lt: 900 } })) show(item);
  guitars.find({ tags: ["used", "rare"] });
  guitars.find(["colour=red", "price<900"]);

  const stock = await db.createTable<number>("stock", { strong: true });
  await stock.put("guitar", 3, { ifAbsent: true });
  const left: number = (await stock.update("guitar", (before = 0) => before - 1)).value;

  const merge = (lists: string[][]) => [...new Set(lists.flat())];
  const tags: string[] = (await db.update("tags", (old = []) => [...old, "new"], { merge })).value;
  const read: string[] | undefined = (await db.get("tags", { merge }))?.value;
  const bytes: Uint8Array | undefined = (await db.get("tags", { raw: true }))?.value;
  show(left, tags, read, bytes, (await db.get<Task>("task"))?.value.id);

  await connect((await startPeer({ dir: "data", port: 0 })).address);
  await connect("10.0.0.1", { token: readFileSync("client.token", "utf8"), tls: { ca: readFileSync("ca.crt") } });
  await (await (await startCluster({ peers: 3 })).connect({ beside: 1 })).put("order:1", { paid: true });
}

enum Life {
  Short = "1m",
}

export async function durationsFromAnywhere(seconds: number, put: PutOptions, connecting: ConnectOptions) {
  const settings = { ttl: "30m" };
  await db.put("k", 1, settings);
  await db.put("k", 1, put);
  await db.put("k", 1, { ...put, ttl: process.env.TTL });
  await db.put("k", 1, { ttl: process.env.TTL ?? "30m" });
  await db.put("k", 1, { ttl: `${seconds}s` });
  await db.put("k", 1, { ttl: `${process.env.MINUTES}m` });
  await db.put("k", 1, { ttl: `${seconds}${text}` });
  await db.put("k", 1, { ttl: seconds > 0 ? "1.5 h" : undefined });
  await db.put("k", 1, { ttl: Life.Short });
  await db.put("k", 1, { ttl: text as string & { brand: "duration" } });
  await db.put("k", 1, { ttl: JSON.parse(text) });
  await db.putMany(new Map([["k", 1]]), { ttl: text });
  await db.increment("k", 1, { ttl: text });
  await connect(process.env.PEERS, { timeout: process.env.TIMEOUT, retryFor: "30s" });
  await connect(undefined, connecting);
}

export async function keysFromAnywhere(key: Key, request: TableRequest, options: GetOptions<Task>) {
  const tasks = await db.createTable<Task>("tasks", { sort: "number" });
  await tasks.get(key, options);
  await tasks.get(JSON.parse(text));
  await tasks.get(["tenant", 1] as const);
  await tasks.getMany([key, ["tenant", 1]]);
  await tasks.getMany([1, 2].map((id) => ["tenant", id]));
  await tasks.putMany([task].map((each) => [["tenant", each.id], each]));
  for await (const item of tasks.scan()) await tasks.delete([item.key, item.sort ?? 0]);
  await (await db.createTable("either", request)).get("key");
}

export async function fieldsFromAnywhere(where: Where, options: FindOptions, index: IndexOptions) {
  const guitars = db.table<Guitar>("guitars");
  await guitars.createIndex(text, index);
  await guitars.createIndex(`extras.${text}`);
  for (const field of ["colour", "price"]) await guitars.createIndex(field);
  guitars.find(where, options);
  guitars.find({ [text]: "red" });
  guitars.find(Object.fromEntries(new URLSearchParams(text)));
  guitars.find<Task>({ status: "open" });
  db.find({ "any.thing": 1 });
  db.table<Record<string, unknown>>("loose").find({ "any.thing": 1 });
  db.table<object>("loose").find({ "any.thing": 1 });
  await db.table<{ extras: unknown }>("loose").createIndex("extras.any.thing");
}

export async function tablesAsBefore() {
  const tasks: Table<Task> = await db.createTable<Task>("tasks", { sort: "number" });
  const inferred: Table<Task> = await db.createTable("tasks", { sort: "number" });
  const all: Table[] = [tasks, inferred, db, db.table<Guitar>("guitars")];
  let changing = await db.createTable<Task>("tasks", { sort: "number" });
  changing = db.table<Task>("others");
  show(all, changing);
}

export class Repository<T, Owned extends { owner: string }> {
  constructor(
    private readonly table: Table<T>,
    private readonly owned: Table<Owned>,
  ) {}

  async use<Id extends string>(id: Id, value: T, where: Where, options: PutOptions): Promise<T | undefined> {
    await this.table.createIndex("owner");
    await this.owned.createIndex("owner");
    this.table.find({ owner: id });
    this.owned.find({ owner: id });
    await this.table.put(id, value, { ttl: "1h" });
    await this.table.put(id, value, options);
    this.table.find(where);
    await this.table.createIndex(text);
    const sorted = await db.createTable<T>("sorted", { sort: "number" });
    await sorted.put([id, 1], value);
    return (await this.table.get(id))?.value;
  }
}
