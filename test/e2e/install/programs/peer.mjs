import { mkdtempSync } from "node:fs";
import { connect, startPeer } from "ringlet";

startPeer({ dir: mkdtempSync("peer-"), port: 0 }).then(async (peer) => {
  const db = await connect(peer.address);
  await db.put("peer", "stored");
  const pages = await Promise.all(
    ["", "metrics", "v1/openapi.json"].map((path) => fetch(`http://${peer.address}/${path}`)),
  );
  console.log((await db.get("peer")).value, ...pages.map(({ status }) => status));
  await db.close();
  await peer.close();
});
