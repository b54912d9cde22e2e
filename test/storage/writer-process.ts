// Writes until it is killed, and prints each key's number once it is acknowledged.
import { sleep, systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";

const [path, flushBytes] = process.argv.slice(2);
const limits = { flushBytes: Number(flushBytes), memtableBytes: 4 * Number(flushBytes) };
const store = await Store.open({ disk: await openDataDirectory(path), clock: systemClock, log: silentLog, limits });
const record = encodeOverwrite({ time: 1, origin: 1 }, { kind: "text", expiresAt: 0, bytes: Buffer.alloc(5000) });
for (let key = 0; performance.now() < 60_000; key++) {
  try {
    store.apply(`k${key}`, record);
    await store.sync();
    console.log(key);
  } catch (error) {
    console.log(`${error.code}: ${error.message}`);
    await sleep(systemClock, 20);
  }
}
