import { connect, RingletError } from "ringlet/client";

connect(process.env.RINGLET_PEER).then(async (db) => {
  await db.put("client", "stored");
  const refusal = await db.put("", "no key").catch((error) => error);
  console.log((await db.get("client")).value, refusal instanceof RingletError);
  await db.close();
});
