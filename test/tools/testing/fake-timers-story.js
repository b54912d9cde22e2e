// What an application's test might do. It is run on the built package, with the timers faked at one point or another.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export async function story({ connect, startPeer }, { startCluster }, fake, restore) {
  const dir = mkdtempSync(join(tmpdir(), "ringlet-"));
  fake();
  try {
    const peer = await startPeer({ dir, port: 0 });
    const db = await connect(peer.address);
    const counts = await db.createTable("counts", { strong: true });
    await db.put("a", { n: 1 }, { ttl: "100000h" });
    await db.putMany(Array.from({ length: 500 }, (_, n) => [`k${n}`, { n }]));
    await db.createIndex("n", { type: "number" });
    const seen = [(await db.find({ n: 1 }).toArray()).length, await counts.increment("c")];
    await db.close();
    await peer.close();

    const again = await startPeer({ dir, port: 0 });
    const later = await connect(again.address);
    const cluster = await startCluster({ peers: 1 });
    const outside = await cluster.connect();
    await cluster.slow(0, "1ms");
    await outside.put("k", 1);
    restore();
    await outside.put("k", 2);
    seen.push(
      (await later.get("k7")).value.n,
      await later.table("counts").increment("c"),
      (await outside.get("k")).value,
    );
    for (const closable of [later, again, cluster]) await closable.close();
    return seen;
  } finally {
    restore();
    rmSync(dir, { recursive: true, force: true });
  }
}
