import { mkdtempSync } from "node:fs";
import { connect, type Database, startPeer } from "ringlet";
import { connect as connectAlone } from "ringlet/client";
import { startCluster } from "ringlet/testing";

startPeer({ dir: mkdtempSync("peer-"), port: 0 }).then(async (peer) => {
  const db: Database = await connectAlone([peer.address]);
  const stock = await db.createTable<{ left: number }>("stock");
  await stock.put("figs", { left: 3 });
  const left: number | undefined = (await stock.get("figs"))?.value.left;
  // @ts-expect-error: the types must be real, not any
  await stock.put("plums", { left: "none" });
  console.log(left, connectAlone === connect, typeof startCluster);
  await db.close();
  await peer.close();
});
