// Each mistake must be refused, and the right call beside it must not. It is never run.
import { connect, type Database } from "ringlet";
import superjson from "superjson";
import * as v from "valibot";

interface Order {
  status: "open" | "paid";
  total: number;
  owner?: { name: string; address: { city: string } };
  lines: { sku: string }[];
  parent?: Order;
}
declare const db: Database;
declare const order: Order;
declare const signal: AbortSignal;
const orders = db.table<Order>("orders");
// A program for release 0.1.0 may pass the method itself.
["a", "b"].map(db.table, db)[0]?.get("key");

export async function aMissingSortKey() {
  const sorted = await db.createTable<Order>("sorted", { sort: "number" });
  await sorted.put(["tenant", 1], order);
  sorted.query("tenant");
  // @ts-expect-error
  await sorted.put("tenant", order);
  // @ts-expect-error
  await sorted.get(order.status as string);
  // @ts-expect-error
  await sorted.delete("tenant");
  // @ts-expect-error
  await sorted.update("tenant", () => order);
  // @ts-expect-error
  await sorted.increment("tenant");
  // @ts-expect-error
  await sorted.patch("tenant", { add: { total: 1 } });
  // @ts-expect-error
  await sorted.touch("tenant", { ttl: "1m" });
  // @ts-expect-error
  await sorted.deleteMany(["tenant"]);
  // @ts-expect-error
  sorted.watch("tenant");
  // @ts-expect-error
  await sorted.getMany(["tenant"]);
  // @ts-expect-error
  await sorted.putMany([["tenant", order]]);
  // @ts-expect-error
  await (await db.createTable("untyped", { sort: "string" })).get("tenant");
  // @ts-expect-error
  await db.table<Order, true>("sorted").get("tenant");
}

export async function aMisspeltField() {
  orders.find({ status: "open", "owner.address.city": "Oslo", "parent.parent.total": 1 });
  await orders.createIndex("owner.address.city");
  // @ts-expect-error
  orders.find({ staus: "open" });
  // @ts-expect-error
  orders.find({ status: "open", "owner.adress.city": "Oslo" });
  // @ts-expect-error
  await orders.createIndex("staus");
  // @ts-expect-error
  await orders.createIndex("owner.nmae");
  // @ts-expect-error
  await orders.createIndex("status.length");

  await orders.createIndex("byStatus", { fields: ["status", "lines.sku"], global: "hashed" });
  // @ts-expect-error
  await orders.createIndex("status", { fields: ["status", "lines.skew"] });
  orders.find({ status: { in: ["open"] } }, { orderBy: "total", reverse: true });
  // @ts-expect-error
  orders.find({ status: "open" }, { orderBy: "totl" });
  orders.find({ status: "open", $or: [{ total: 1 }, { "owner.address.city": "Oslo" }] });
  // @ts-expect-error
  orders.find({ status: "open", $or: [{ totl: 1 }] });

  const patch = { set: { "lines[0].sku": "a" }, add: { total: 1 }, append: { lines: [{ sku: "b" }] } };
  (await orders.patch("k", { ...patch, remove: ["owner.address"] }, { if: { "lines[1]": { exists: false } } })).value
    .total;
  await orders.patch("k", { set: { [`lines[${order.total}].sku`]: "a" }, remove: [String(order.total)] });
  // @ts-expect-error
  await orders.patch("k", { set: { "lines[0].skew": "a" } });
  // @ts-expect-error
  await orders.patch("k", { add: { totl: 1 } });
  // @ts-expect-error
  await orders.patch("k", { append: { line: [] } });
  // @ts-expect-error
  await orders.patch("k", { remove: ["total", "owner.nmae"] });
  // @ts-expect-error
  await orders.patch("k", patch, { if: { staus: "open" } });
  await orders.put("k", order, { if: { status: "open" } });
  // @ts-expect-error
  await orders.put("k", order, { if: { staus: "open" } });
  // @ts-expect-error
  await orders.delete("k", { if: { "owner.nmae": "Ada" } });
  // @ts-expect-error
  await orders.touch("k", { ttl: "1m", if: { staus: "open" } });
}

export async function aDurationWithNoUnit() {
  await orders.put("k", order, { ttl: "30m", timeout: "200ms", signal });
  // @ts-expect-error
  await orders.put("k", order, { ttl: "30" });
  // @ts-expect-error
  await orders.put("k", order, { ttl: "30m", timeout: "200" });
  // @ts-expect-error
  await orders.put("k", order, { ttl: "30 minutes" });
  // @ts-expect-error
  await orders.put("k", order, { ttl: 30 });
  // @ts-expect-error
  await orders.get("k", { timeout: "200" });
  // @ts-expect-error
  await orders.increment("k", 1, { initialTtl: "60" });
  // @ts-expect-error
  await orders.touch("k", { ttl: "60" });
  // @ts-expect-error
  await db.lock("nightly", { ttl: "30" });
  // @ts-expect-error
  orders.scan({ timeout: "200" });
  // @ts-expect-error
  await db.status({ timeout: "200" });
  // @ts-expect-error
  await db.createTable("t", { timeout: "200" });
  // @ts-expect-error
  await connect("peer", { retryFor: "5" });
}

export async function aSchemaGivesTheTypes() {
  const schema = v.object({ name: v.string(), visits: v.optional(v.number(), 0) });
  await using own = await connect();
  const users = own.table("users", { schema, codec: superjson });
  await users.put("ada", { name: "Ada" });
  const visits: number | undefined = (await users.get("ada"))?.value.visits;
  // @ts-expect-error
  await users.put("ada", { visits });
  // @ts-expect-error
  users.find({ nmae: "Ada" });

  const sorted = await db.createTable("users", { schema, codec: JSON, sort: "string" });
  (await sorted.get(["tenant", "ada"]))?.value.visits.toFixed();
  // @ts-expect-error
  await sorted.get("tenant");
  // @ts-expect-error
  (await (await db.createTable("users", { schema })).get("ada"))?.value.nmae;
}
