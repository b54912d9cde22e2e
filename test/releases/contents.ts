// What every release's fixture holds. The test expects just this of each.

const CENTURY = "36500d";

export async function fill(db, batch: string) {
  await db.putMany(Array.from({ length: 150 }, (_, i) => [`${batch}:${i}`, { i }]));
  await db.put(`${batch}:bytes`, new Uint8Array([0, 255]), { ttl: CENTURY });
  await db.put(`${batch}:conflict`, "left", { after: null });
  await db.put(`${batch}:conflict`, "right", { after: null });
  await db.delete(`${batch}:0`);
  const orders = await db.createTable("orders", { ordered: true, sort: "number" });
  await orders.createIndex("total", { type: "number", global: "ordered" });
  await orders.putMany([2, -1.5].map((n) => [[batch, n], { total: n }]));
  const stock = await db.createTable("stock", { strong: true });
  await stock.createIndex("colour");
  await stock.put(`${batch}:guitar é`, { colour: batch });
  await stock.increment(`${batch}:count`, 7);
}

/** One batch has been flushed, and the other is still in the journal. */
export const BATCHES = ["flushed", "journalled"];
