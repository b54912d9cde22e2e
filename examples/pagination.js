// Serves a tenant's orders of one status, newest first, a page at a time.
export async function openOrders(db) {
  const orders = await db.createTable("orders", { strong: true, sort: "string" });
  await orders.createIndex("byStatus", { fields: ["status", "createdAt"] });
  return {
    add: (tenant, order) => orders.put([tenant, order.id], order),

    /** Leave `cursor` out for the first page. The last page has no `next`. */
    async page(tenant, status, cursor) {
      const options = { key: tenant, orderBy: "createdAt", reverse: true, limit: 20, cursor };
      const page = await orders.find({ status }, options).page();
      return { orders: page.items.map(({ value }) => value), next: page.cursor };
    },
  };
}
