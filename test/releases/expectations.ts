import { expect } from "vitest";

/** The counterpart of `fill`. It changes a counter, so it holds only once. */
export async function expectFilled(db, batch: string) {
  const keys = async (listing) => (await listing.toArray()).map(({ key, sort }) => sort ?? key);
  expect(await keys(db.scan({ prefix: `${batch}:` }))).toHaveLength(151);
  expect([await db.get(`${batch}:0`), (await db.get(`${batch}:149`)).value]).toEqual([undefined, { i: 149 }]);
  expect(await db.get(`${batch}:bytes`)).toMatchObject({
    value: new Uint8Array([0, 255]),
    expiresAt: expect.any(Date),
  });
  await expect(db.get(`${batch}:conflict`)).rejects.toMatchObject({ values: ["left", "right"] });
  const [orders, stock] = [db.table("orders"), db.table("stock")];
  expect(await keys(orders.query(batch))).toEqual([-1.5, 2]);
  await expect.poll(() => keys(orders.find({ total: { lt: 0 } }, { key: batch })), { timeout: 30_000 }).toEqual([-1.5]);
  expect(await keys(stock.find({ colour: batch }))).toEqual([`${batch}:guitar é`]);
  expect(await stock.increment(`${batch}:count`)).toBe(8);
}
