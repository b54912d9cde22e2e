// Builds a report on one machine at a time. A builder that has lost its lock cannot overwrite its successor's report.
export async function publishReport(db, name, build) {
  const reports = await db.createTable("reports", { strong: true });
  const lock = await db.lock(`report:${name}`, { ttl: "30s" });
  try {
    const body = await build(lock.signal);
    await reports.update(name, (latest) => {
      if (latest?.fence > lock.fence) throw new Error("A later holder of the lock has published");
      return { fence: lock.fence, body };
    });
  } finally {
    await lock.release();
  }
}
