const { connect } = require("ringlet");

import("ringlet/client").then(async ({ RingletError }) => {
  const db = await connect(process.env.RINGLET_PEER);
  await db.put("both", "stored");
  const refusal = await db.put("", "no key").catch((error) => error);
  console.log((await db.get("both")).value, refusal instanceof RingletError);
  await db.close();
});
