import { describe, expect, test } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { RingletError } from "../../src/base/errors.js";
import { seededRandom } from "../../src/base/random.js";
import { encodeCursor } from "../../src/client/listing/cursor.js";
import { readContext, writeContext } from "../../src/model/context.js";
import { highestCredibleTime } from "../../src/model/stamp.js";
import { decodeVersion, encodeVersion } from "../../src/model/version-token.js";
import { putCall } from "../../src/protocol/items.js";
import { codeOf } from "../sim/frames.js";
import { mutate, SEEDS, UNFORESEEN } from "./mutate.js";
import { bareSocket, expectUnharmed, frameOf, merging, target } from "./target.js";

const respelled = (random, token: string) => mutate(random, Buffer.from(token, "base64url")).toString("base64url");

async function expectClean(outcome: Promise<unknown>) {
  await outcome.catch((error) => {
    expect(error instanceof RingletError && !UNFORESEEN.test(error.message), error.stack).toBe(true);
  });
}

describe.each(SEEDS)("seed %i", (seed) => {
  test("a damaged version is refused, and a forged one harms neither its key nor the client that passed it on", async () => {
    const { sim, db } = await target(seed);
    const random = seededRandom(seed);
    for (let round = 0; round < 150; round++) {
      const [name, option] = round % 4 ? ["default", "after"] : ["strong", "ifVersion"];
      const [table, key] = [db.table(name), `key ${round}`];
      const position = sim.position(key, name);
      await table.update(key, () => 1, merging(name));
      const { version } = await table.get(key);
      const damaged = respelled(random, version);
      if (damaged !== version) expect(await codeOf(table.put(key, 2, { [option]: damaged }))).toBe("invalid");

      const writer = new Writer();
      writeContext(writer, decodeVersion(version, position, sim.map().cluster));
      const forge = async () =>
        encodeVersion(readContext(new Reader(mutate(random, writer.finish()))), position, sim.map().cluster);
      await expectClean(forge().then((forged) => table.put(key, 3, { [option]: forged })));
      await table.update(key, () => "honest", merging(name));
      expect((await table.get(key))?.value).toBe("honest");
    }
    await expectUnharmed(sim);
  });

  test("a damaged cursor is refused, and a forged one lists nothing outside its query", async () => {
    const { sim, db } = await target(seed);
    const random = seededRandom(seed);
    const keys = Array.from({ length: 6 }, (_, i) => i);
    await db.table("sorted").putMany(keys.map((i) => [["scratch", i], { n: 7 }]));
    for (const name of ["default", "strong"]) await db.table(name).putMany(keys.map((i) => [`k${i}`, { n: 7 }]));
    await sim.advance(2000);
    for (const list of [
      (options) => db.table("default").scan(options),
      (options) => db.table("strong").scan(options),
      (options) => db.table("sorted").scan({ ...options, from: "s", reverse: true }),
      (options) => db.table("sorted").query("scratch", options),
      (options) => db.table("sorted").find({ n: 7 }, options),
      (options) => db.table("default").find({ n: 7 }, options),
    ]) {
      const all = await sim.run(list({}).toArray());
      const first = list({ limit: 2 });
      await sim.run(first.toArray());
      const place = Buffer.from(first.cursor, "base64url").subarray(9);
      for (let round = 0; round < 30; round++) {
        const damaged = respelled(random, first.cursor);
        if (damaged !== first.cursor)
          expect(await codeOf(sim.run(list({ cursor: damaged }).toArray()))).toBe("invalid");
        const cursor = encodeCursor(mutate(random, place).toString("latin1"), first.source.identity);
        const found = await sim.run(list({ cursor }).toArray()).catch((error) => expectClean(Promise.reject(error)));
        expect(all).toEqual(expect.arrayContaining(found ?? []));
      }
    }
  });
});

test("a delete stamped as high as a peer allows leaves its key and its range writable", async () => {
  const { sim } = await target(1);
  const { socket } = await bareSocket(sim, "a", "client");
  const writer = new Writer();
  putCall.request.write(writer, {
    position: sim.position("scratch"),
    hops: 0,
    stamp: { time: highestCredibleTime(sim.machine("a").process.now()), origin: 2 ** 53 - 1 },
    ttlMs: 0,
    content: { kind: "tombstone", expiresAt: 0, bytes: Buffer.alloc(0) },
  });
  socket.send(frameOf([{ code: putCall.code, id: 1, body: writer.finish() }]));
  await sim.poll(() => sim.map().tables[0].ring.some(({ mark }) => mark > 2 ** 52), 300_000);
  await expectUnharmed(sim);
});

test("forged versions cannot grow a key's record without limit", async () => {
  const { sim, db } = await target(1);
  const forged = (round: number) => {
    const vector = Array.from({ length: 3000 }, (_, i) => ({ actor: round * 3000 + i, counter: 1, time: 1 }));
    return encodeVersion(
      { floor: { time: 0, origin: 0 }, vector, dots: [] },
      sim.position("scratch"),
      sim.map().cluster,
    );
  };
  await db.put("scratch", 1, { after: forged(0) });
  await sim.advance(100);
  expect(await codeOf(db.put("scratch", 2, { after: forged(1) }))).toBe("too-large");
});
