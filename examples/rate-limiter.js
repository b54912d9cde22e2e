// Allows each caller `limit` requests in a window that begins with its first one.
export async function openLimiter(db, { limit, window }) {
  const hits = await db.createTable("hits", { strong: true });
  return async function allows(caller) {
    try {
      await hits.increment(caller, 1, { max: limit, initialTtl: window });
      return true;
    } catch (error) {
      if (error.code === "condition-failed") return false;
      throw error;
    }
  };
}
