import { connect } from "ringlet";

const db = await connect(["127.0.0.1:7100"]);
await db.put("cart:ada", { items: ["guitar"] }, { ttl: "30m" });
console.log((await db.get("cart:ada")).value); // { items: [ 'guitar' ] }

const clicks = await db.createTable("clicks", { strong: true });
console.log(await clicks.increment("home")); // 1

const tasks = await db.createTable("tasks", { sort: "number" });
await tasks.put(["tenant:7", 1], { status: "open" });
await tasks.createIndex("status");
for await (const { key, sort } of tasks.find({ status: "open" })) console.log(key, sort); // tenant:7 1

await db.close();
