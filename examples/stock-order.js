// An order that takes its items from stock: all of them or none, and once however often it is sent.
import { TransactionError } from "ringlet/client";

export async function openShop(db) {
  const stock = await db.createTable("stock", { strong: true });
  const purchases = await db.createTable("purchases", { strong: true });
  return {
    restock: (sku, count) => stock.increment(sku, count),
    /** `lines` is such as `{ tea: 2, cup: 1 }`. Gives the items that there are too few of, and so `[]` if it is placed. */
    async order(id, lines) {
      if (!Object.values(lines).every((count) => count > 0)) throw new RangeError("Each count must be above 0");
      try {
        await db.transaction(async (tx) => {
          if (await tx.table(purchases).get(id)) return;
          tx.table(purchases).put(id, lines);
          for (const [sku, count] of Object.entries(lines)) tx.table(stock).increment(sku, -count, { min: 0 });
        });
        return [];
      } catch (error) {
        if (!(error instanceof TransactionError) || error.code !== "condition-failed") throw error;
        return error.failures.map(({ key }) => key);
      }
    },
  };
}
