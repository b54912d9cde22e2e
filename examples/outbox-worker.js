// Acts on each change of a table exactly once, however often the worker dies, and however many of it run.
/** `effect(tx, change)` writes through `tx` alone. It runs until the signal fires. */
export async function runWorker(db, { name, table, effect, signal }) {
  const cursors = await db.createTable("cursors", { strong: true });
  for (;;) {
    let saved = (await cursors.get(name, { signal }))?.value;
    for await (const change of db.table(table).changes({ from: "start", cursor: saved, signal })) {
      const isDone = await db.transaction(
        async (tx) => {
          // Another worker has got further, so this change may have had its effect.
          if ((await tx.table("cursors").get(name))?.value !== saved) return false;
          await effect(tx, change);
          tx.table("cursors").put(name, change.cursor);
          return true;
        },
        { signal },
      );
      if (!isDone) break;
      saved = change.cursor;
    }
  }
}
