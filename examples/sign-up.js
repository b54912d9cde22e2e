// Sign-up with a unique email and a unique name: a user gets both, or neither.
import { randomUUID } from "node:crypto";
import { TransactionError } from "ringlet/client";

export async function openAccounts(db) {
  const users = await db.createTable("users", { strong: true });
  const emails = await db.createTable("emails", { strong: true });
  const names = await db.createTable("names", { strong: true });
  return {
    /** Gives the new `id`, or else what is `taken`: "emails", "names" or both. */
    async signUp({ email, name }) {
      const id = randomUUID();
      try {
        await db.transaction((tx) => {
          tx.table(users).put(id, { email, name });
          tx.table(emails).put(email.toLowerCase(), id, { ifAbsent: true });
          tx.table(names).put(name.toLowerCase(), id, { ifAbsent: true });
        });
        return { id };
      } catch (error) {
        if (!(error instanceof TransactionError)) throw error;
        return { taken: error.failures.map(({ table }) => table) };
      }
    },
    /** Frees the user's email and name for others. */
    close: (id) =>
      db.transaction(async (tx) => {
        const user = await tx.table(users).get(id);
        if (!user) return;
        tx.table(users).delete(id);
        tx.table(emails).delete(user.value.email.toLowerCase());
        tx.table(names).delete(user.value.name.toLowerCase());
      }),
  };
}
