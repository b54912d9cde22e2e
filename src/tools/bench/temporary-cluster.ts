import type { ChildProcess } from "node:child_process";
import { join } from "node:path";
import { sleep, systemClock } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { packageFile } from "../../base/package-files.js";
import { connect } from "../../client/connect.js";
import type { Database } from "../../client/database.js";
import { whyNotHealthy } from "../../protocol/status.js";
import type { PeerNews } from "../../server/start-peer.js";
import { Scratch } from "../testing/scratch.js";

const POLL_MS = 50;
const PATIENCE_MS = 60_000;

/**
 * Runs `work` on new peers, each a plain `ringlet start`. A test cluster would not do, since all its traffic passes
 * through proxies in this process.
 */
export async function withTemporaryCluster<T>(peers: number, work: (db: Database) => Promise<T>): Promise<T> {
  const scratch = new Scratch();
  // The user's variables could have these peers join a real cluster.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("RINGLET_")));
  const start = (index: number, ...flags: string[]): Promise<string> => {
    const dir = join(scratch.dir, `peer-${index}`);
    const args = ["start", `--dir=${dir}`, "--port=0", "--log-level=silent", ...flags];
    return addressOf(scratch.fork(packageFile("bin/ringlet.js"), args, env));
  };
  try {
    const founder = await start(0);
    await Promise.all(Array.from({ length: peers - 1 }, (_, at) => start(at + 1, `--join=${founder}`)));
    const db = await connect(founder);
    return await untilHealthy(db, peers)
      .then(() => work(db))
      .finally(() => db.close());
  } finally {
    await scratch.close();
  }
}

function addressOf(peer: ChildProcess): Promise<string> {
  return new Promise((resolve, reject) => {
    const fail = (why: string): void => reject(new RingletError("unavailable", `A peer did not start: ${why}`));
    peer.stderr?.resume();
    peer.on("message", (news: PeerNews) => {
      if (news.type === "serving") resolve(news.address);
      else if (news.type === "ended") fail(news.message);
    });
    peer.on("error", ({ message }) => fail(message));
    peer.on("close", (code, signal) => fail(`it ended with ${signal ?? `exit code ${code}`}`));
  });
}

async function untilHealthy(db: Database, peers: number): Promise<void> {
  for (const deadline = systemClock.elapsed() + PATIENCE_MS; ; await sleep(systemClock, POLL_MS)) {
    const status = await db.status();
    const problems = whyNotHealthy(status);
    if (status.healthy && status.members.length === peers) return;
    if (systemClock.elapsed() > deadline) {
      throw new RingletError("unavailable", `The temporary cluster did not become healthy. ${problems.join(". ")}`);
    }
  }
}
