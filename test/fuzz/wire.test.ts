import { describe, expect, test } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { RingletError } from "../../src/base/errors.js";
import { seededRandom } from "../../src/base/random.js";
import { CHANNELS } from "../../src/transport/network.js";
import { mutate, noise, pick, SEEDS, UNFORESEEN } from "./mutate.js";
import {
  bareSocket,
  everyday,
  expectUnharmed,
  frameOf,
  helloOn,
  messagesIn,
  PEERS,
  restartAll,
  target,
} from "./target.js";

/** A target, every call that its peers answer, and real requests and replies of as many as a short life shows. */
async function recorded(seed: number) {
  const { sim, db } = await target(seed);
  const calls = Array.from({ length: 256 }, (_, code) => {
    try {
      return [{ ...sim.parts("a").handlers.find(code).call, requests: [], replies: [] }];
    } catch {
      return [];
    }
  }).flat();
  const asked = new Map();
  sim.network.fate = ({ from, to, channel, bytes, isHandshake }) => {
    for (const { code, id, body } of isHandshake ? [] : messagesIn(bytes)) {
      const call = calls.find((each) => each.code === code);
      call?.requests.push(body);
      if (call) asked.set(`${from} ${to} ${channel} ${id}`, call);
      if (code === 0) asked.get(`${to} ${from} ${channel} ${id}`)?.replies.push(body);
    }
    return "deliver";
  };
  sim.crash("c");
  for (const request of everyday(sim, db)) await request();
  await sim.run(sim.restart("c").started);
  await db.createTable("spare");
  await db.alterTable("spare", { sloppy: true });
  await db.dropTable("spare");
  for (const request of everyday(sim, db)) await request();
  await db.repair();
  await sim.advance(5000);
  sim.network.fate = () => "deliver";
  const random = seededRandom(seed);
  const hostile = (samples: Buffer[]) => mutate(random, pick(random, samples) ?? noise(random));
  return { sim, db, calls, random, hostile };
}

/** A member is trusted with the map: a well-formed change to it is an order, and no test of a decoder. */
function isOrder(call, body: Buffer) {
  try {
    const request = call.request.read(new Reader(body));
    return Boolean((request.map ?? request).members);
  } catch {
    return false;
  }
}

describe.each(SEEDS)("seed %i", (seed) => {
  test("every codec gives a value that it can write again, or refuses with a code", async () => {
    const { calls, hostile } = await recorded(seed);
    expect(calls.filter(({ requests }) => requests.length > 0).length).toBeGreaterThan(20);
    for (const call of calls) {
      for (const [codec, samples] of [
        [call.request, call.requests],
        [call.reply, call.replies],
      ]) {
        for (let round = 0; round < 40; round++) {
          const bytes = hostile(samples);
          try {
            codec.write(new Writer(), codec.read(new Reader(bytes)));
          } catch (error) {
            const isClean = error instanceof RingletError && !UNFORESEEN.test(error.message);
            expect(isClean, `${call.name} on ${bytes.toString("hex", 0, 200)}: ${error}`).toBe(true);
          }
        }
      }
    }
  });

  test.each(["client", "data"])(
    "hostile requests on the %s channel are answered, and harm nothing",
    async (channel) => {
      const { sim, calls, random, hostile } = await recorded(seed);
      for (const call of calls) {
        const { socket, heard } = await bareSocket(sim, pick(random, PEERS), channel);
        const isMeant = call.requests.length > 0 && (call.audience === "member") === (channel === "data");
        const bodies = Array.from({ length: isMeant ? 200 : 10 }, () => hostile(call.requests));
        const sent = bodies.filter((body) => !isOrder(call, body)).map((body, at) => ({ ...call, id: at + 1, body }));
        socket.send(frameOf(sent));
        const answers = () => heard.frames.flatMap(messagesIn).filter(({ code }) => code <= 1);
        // Gossip wants no answer.
        if (call.name === "gossip" && channel === "data") await sim.advance(1000);
        else await sim.poll(() => answers().length >= sent.length, 120_000, `every ${call.name} to be answered`);
        const refusals = answers().flatMap(({ code, body }) => (code === 1 ? String(body) : []));
        expect(
          refusals.filter((message) => UNFORESEEN.test(message)),
          call.name,
        ).toEqual([]);
        socket.close();
      }
      // Long enough for a purge, which spreads a tombstone's stamp to its whole range.
      await sim.advance(15_000);
      await restartAll(sim);
      await expectUnharmed(sim, { byMember: channel === "data" });
    },
  );

  test("hostile handshakes and frames cost only their own connection", async () => {
    const { sim, calls, random } = await recorded(seed);
    const items = calls.filter(({ code, requests }) => code < 20 && requests.length > 0);
    let closed = 0;
    for (let round = 0; round < 200; round++) {
      const channel = pick(random, CHANNELS);
      const hello = round % 2 ? mutate(random, helloOn(sim, channel)) : undefined;
      const { socket, heard } = await bareSocket(sim, pick(random, PEERS), channel, hello);
      const messages = [1, 2, 3].map((id) => {
        const { code, requests } = pick(random, items);
        return { code, id, body: pick(random, requests) };
      });
      socket.send(mutate(random, frameOf(messages)));
      await sim.advance(5);
      closed += Number(heard.closed);
      socket.close();
    }
    expect(closed).toBeGreaterThan(50);
    await expectUnharmed(sim);
  });

  test("hostile replies fail their requests with a code, in clients and in coordinators", async () => {
    const { sim, db, calls, random } = await recorded(seed);
    const codes = new Map();
    let spoiled = 0;
    sim.network.fate = ({ from, to, channel, bytes, isHandshake }) => {
      for (const { code, id, body } of isHandshake ? [] : messagesIn(bytes)) {
        if (code > 1) codes.set(`${from} ${to} ${channel} ${id}`, code);
        else if (random() < 0.2) {
          const call = calls.find((each) => each.code === codes.get(`${to} ${from} ${channel} ${id}`));
          // A replica's well-formed word on what it holds is believed, so pages of the kept keys are left alone.
          const isOfScratch = call?.code < 25 || channel === "gossip";
          if (isOfScratch) spoiled += Number(mutate(random, body).copy(body) > 0);
        }
      }
      return "deliver";
    };
    for (let round = 0; round < 10; round++) {
      for (const request of everyday(sim, db)) {
        const error = await request().then(
          () => undefined,
          (thrown) => thrown,
        );
        if (error) expect(error instanceof RingletError && !UNFORESEEN.test(error.message), error.stack).toBe(true);
      }
    }
    sim.network.fate = () => "deliver";
    expect(spoiled).toBeGreaterThan(50);
    await restartAll(sim);
    await expectUnharmed(sim);
  });
});
