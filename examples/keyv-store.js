// A store for Keyv 5. Each namespace is one key, and its entries are that key's items.
export async function openKeyvStore(db) {
  const table = await db.createTable("keyv", { strong: true, sort: "string" });
  return {
    // Keyv sets this, so each Keyv needs a store of its own.
    namespace: "keyv",
    async get(key) {
      return (await table.get([this.namespace, key]))?.value;
    },
    async getMany(keys) {
      return (await table.getMany(keys.map((key) => [this.namespace, key]))).map((item) => item?.value);
    },
    async set(key, value, ttlMs) {
      await table.put([this.namespace, key], value, { ttl: ttlMs ? `${ttlMs}ms` : undefined });
    },
    async delete(key) {
      return (await table.delete([this.namespace, key])).existed;
    },
    async clear() {
      await table.deleteAll(this.namespace);
    },
  };
}
