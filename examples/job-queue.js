// A queue that gives each job to one worker at a time, and to another if that one does not finish within `leaseMs`.
import { randomUUID } from "node:crypto";

export async function openQueue(db, queue, { leaseMs = 60_000, now = Date.now } = {}) {
  const jobs = await db.createTable("jobs", { strong: true });
  await jobs.createIndex("due", { fields: ["queue", "dueAt"] });
  return {
    add: (task, delayMs = 0) => jobs.put(randomUUID(), { queue, task, dueAt: now() + delayMs, attempts: 0 }),

    /** The job that has been due the longest, if there is one. */
    async take() {
      for await (const { key, version } of jobs.find({ queue, dueAt: { lte: now() } }, { orderBy: "dueAt" })) {
        const lease = { set: { dueAt: now() + leaseMs }, add: { attempts: 1 } };
        const job = await unlessBeaten(jobs.patch(key, lease, { ifVersion: version }));
        if (!job) continue;
        const finish = async () => Boolean(await unlessBeaten(jobs.delete(key, { ifVersion: job.version })));
        return { task: job.value.task, attempts: job.value.attempts, finish };
      }
    },
  };
}

/** Gives `undefined` if another worker got there first. */
function unlessBeaten(write) {
  return write.catch((error) => {
    if (error.code !== "condition-failed" && error.code !== "not-found") throw error;
  });
}
