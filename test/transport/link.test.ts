import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import * as v from "valibot";
import { describe, expect, onTestFinished, test } from "vitest";
import { Writer } from "../../src/base/bytes.js";
import { systemClock } from "../../src/base/clock.js";
import { RingletError } from "../../src/base/errors.js";
import { seededRandom } from "../../src/base/random.js";
import { nothing, pack, packed } from "../../src/transport/call.js";
import { goAwayCall, REPLY } from "../../src/transport/frames.js";
import { Handlers } from "../../src/transport/handlers.js";
import { acceptLink, dialLink } from "../../src/transport/handshake.js";
import { Link } from "../../src/transport/link.js";
import { loopbackNetwork } from "../../src/transport/loopback.js";
import { channelAt, upgrade, WebSocketNetwork } from "../../src/transport/websocket.js";
import { SimNetwork } from "../sim/network.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";

const text = packed(v.string());
const echoCall = { code: 2, name: "echo", audience: "client", request: text, reply: text } as const;
const secretCall = { ...echoCall, code: 3, name: "secret", audience: "member" } as const;
const lasting = { write: (writer, bytes) => writer.lasting(bytes), read: (reader) => reader.rest() };
const bytesCall = { code: 4, name: "bytes", audience: "client", request: lasting, reply: lasting } as const;
const realTime = { clock: systemClock, run: (promise) => promise };

const WORLDS = {
  async websocket(accept) {
    const server = createServer().on("upgrade", (request, stream, head) => {
      const channel = channelAt(request.url);
      upgrade(request, stream, head, channel, (socket) => accept(socket, channel));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return { ...realTime, network: new WebSocketNetwork(), address: `127.0.0.1:${server.address().port}` };
  },
  loopback: (accept) => ({ ...realTime, network: loopbackNetwork(accept), address: "self:1" }),
  simulated(accept) {
    const scheduler = new Scheduler();
    const network = new SimNetwork(scheduler, seededRandom(1));
    const clock = new SimProcess(scheduler, "both");
    network.listen("server:1", clock, accept);
    return { clock, run: (promise) => scheduler.finish(promise), network: network.of(clock), address: "server:1" };
  },
};

describe.each(Object.keys(WORLDS))("over a %s network", (kind) => {
  async function serve() {
    const handlers = new Handlers();
    const accepted = [];
    const seen = { frames: 0, epochs: [] as number[] };
    handlers.serve(bytesCall, (bytes) => bytes);
    handlers.serve(secretCall, () => "members only");
    handlers.serve(echoCall, (request, link) => {
      if (request === "refuse") throw new RingletError("too-large", "as asked");
      if (request === "hang up") link.close("as asked");
      return request;
    });
    const endpoint = (identity, epoch, sawEpoch) => ({
      clock: world.clock,
      handlers,
      identity: () => identity,
      epoch: () => epoch,
      sawEpoch,
    });
    const world = await WORLDS[kind]((socket, channel) => {
      void acceptLink(
        endpoint({ cluster: "ours", id: "server" }, 1, () => seen.frames++),
        socket,
        channel,
        () => {},
      ).then((link) => accepted.push(link));
    });
    const dial = async (channel, identity = {}, id = undefined) => {
      const dialling = dialLink(
        endpoint(identity, 7, () => {}),
        world.network,
        { address: world.address, channel, id },
      );
      const link = await world.run(dialling);
      onTestFinished(() => link.close("the test is over"));
      return link;
    };
    return { ...world, dial, seen, accepted };
  }

  test("the calls of one turn share a frame, which carries the sender's epoch", async () => {
    const { dial, run, seen } = await serve();
    const link = await dial("client");
    const words = Array.from({ length: 100 }, (_, i) => `word ${i}`);
    expect(await run(Promise.all(words.map((word) => link.ask(echoCall, word))))).toEqual(words);
    expect([seen.frames, link.remoteEpoch]).toEqual([1, 1]);
  });

  test("frames of every length arrive whole, whether their bytes are copied in or attached", async () => {
    const { dial, run } = await serve();
    const link = await dial("client");
    // With its headers, each of these frames is within a few bytes of a change in how it is sent.
    const lengths = [112, 3987, 8192, 65_522].flatMap((edge) => [edge - 1, edge, edge + 1]);
    const values = [0, ...lengths, 300_000].map((length) => randomBytes(length));
    for (const value of values) expect((await run(link.ask(bytesCall, value))).equals(value)).toBe(true);
    const together = await run(Promise.all(values.map((value) => link.ask(bytesCall, value))));
    expect(together.map((reply, at) => reply.equals(values[at]))).not.toContain(false);
  });

  test("frames that queue behind a full socket keep their bytes, though later frames reuse memory", async () => {
    const { dial, run } = await serve();
    const link = await dial("client");
    // Each is copied into its frame, and together they are more than the system takes at once.
    const values = Array.from({ length: 2000 }, () => randomBytes(6000));
    const replies = values.map((value) => {
      const reply = link.ask(bytesCall, value);
      link.flush();
      return reply;
    });
    expect((await run(Promise.all(replies))).map((reply, at) => reply.equals(values[at]))).not.toContain(false);
  });

  test("a message that fails half written leaves nothing in its frame, not even an attachment", async () => {
    const { dial, run } = await serve();
    const link = await dial("client");
    const value = randomBytes(20_000);
    const write = (writer) => {
      writer.lasting(value);
      throw new Error("half way");
    };
    const before = link.ask(bytesCall, value);
    await expect(link.ask({ ...bytesCall, request: { ...lasting, write } }, value)).rejects.toThrow("half way");
    const replies = await run(Promise.all([before, link.ask(bytesCall, value)]));
    expect(replies.map((reply) => reply.equals(value))).toEqual([true, true]);
  });

  test("a refusal keeps its code, a lost reply is in doubt, and a call on a closed link is not", async () => {
    const { dial, run } = await serve();
    const link = await dial("client");
    await expect(run(link.ask(echoCall, "refuse"))).rejects.toMatchObject({ code: "too-large", message: "as asked" });
    await expect(run(link.ask(echoCall, "hang up"))).rejects.toMatchObject({ code: "outcome-unknown" });
    await expect(link.ask(echoCall, "late")).rejects.toMatchObject({ code: "unavailable" });
  });

  test("a bad message is refused alone, and the rest of its frame is served", async () => {
    const { dial, run } = await serve();
    const link = await dial("client");
    const garbage = { ...echoCall, request: { write: (writer) => writer.u8(0xdb), read: () => "" } };
    const calls = [garbage, { ...echoCall, code: 250 }, secretCall, echoCall];
    const replies = await run(Promise.all(calls.map((call) => link.ask(call, "fine").catch(({ code }) => code))));
    expect(replies).toEqual(["invalid", "invalid", "unauthorized", "fine"]);
  });

  test("a side that drains and closes leaves no call in doubt, however late the caller is to notice", async () => {
    const { dial, run, accepted, clock } = await serve();
    const link = await dial("client");
    const ask = () => link.ask(echoCall, "answered").catch(({ code }) => code);
    const outcomes = [await run(ask()), ask()];
    // The last call comes after the other side has seen a lull, and before this side can have seen it close.
    const closed = accepted[0].drain().then(() => {
      accepted[0].close("drained");
      outcomes.push(ask());
    });
    clock.after(1, () => outcomes.push(ask()));
    await run(closed);
    const codes = await run(Promise.all(outcomes));
    expect([codes[0], ...new Set(codes.slice(1))]).toEqual(["answered", "unavailable"]);
  });

  test("the handshake checks the cluster, the peer that was expected and the protocol", async () => {
    const { dial, run, network, address } = await serve();
    const member = { cluster: "ours", id: "caller" };
    await expect(dial("data", { ...member, cluster: "theirs" })).rejects.toThrow(/belongs to cluster ours/);
    await expect(dial("data", member, "someone else")).rejects.toThrow(/peer server is there now/);
    await expect(dial("data", {})).rejects.toThrow(/has not joined/);
    expect(await run((await dial("data", member, "server")).ask(secretCall, ""))).toBe("members only");

    const socket = await run(network.dial(address, "client", 5000));
    const reply = new Promise((frame) => socket.listen({ frame, closed() {} }));
    socket.send(Buffer.from(pack({ protocols: [99], from: {} })));
    expect(String(await run(reply))).toMatch(/speaks protocol 1 only/);
  });
});

describe("a client with calls unanswered", () => {
  async function busyLink(calls) {
    const scheduler = new Scheduler();
    const clock = new SimProcess(scheduler, "client");
    const frames = [];
    const socket = {
      backlogBytes: 0,
      send: (frame) => frames.push(frame),
      listen: (events) => Object.assign(socket, { events }),
      close() {},
    };
    const local = { clock, handlers: new Handlers(), identity: () => ({}), epoch: () => 1, sawEpoch() {} };
    const link = new Link(local, socket, "client", { id: "server" });
    const call = () => link.call({ ...echoCall, reply: nothing }, "", { reply() {}, fail() {} });
    const answer = (id) => socket.events.frame(new Writer().u32(1).u8(REPLY).u32(id).u32(0).finish());
    const framesAfter = (ms) => scheduler.advance(ms).then(() => frames.length);
    for (let i = 0; i < calls; i++) call();
    expect(await framesAfter(0.2)).toBe(1);
    return { call, answer, framesAfter };
  }

  test("sends at once while they are few", async () => {
    const { call, framesAfter } = await busyLink(3);
    call();
    expect(await framesAfter(0.2)).toBe(2);
  });

  test("gathers its next calls until the answers come, and is not held up by old calls that are stuck", async () => {
    const { call, answer, framesAfter } = await busyLink(10);
    for (let turn = 0; turn < 3; turn++) {
      call();
      expect(await framesAfter(0.2)).toBe(1);
    }
    answer(10);
    expect(await framesAfter(0.2)).toBe(2);
  });

  test("waits 2 ms at most", async () => {
    const { call, framesAfter } = await busyLink(10);
    call();
    expect([await framesAfter(1.5), await framesAfter(1)]).toEqual([1, 2]);
  });
});

describe("a client that is sent a go-away", () => {
  function clientLink(backlogBytes) {
    const scheduler = new Scheduler();
    const socket = { backlogBytes, send() {}, close() {}, listen: (events) => Object.assign(socket, { events }) };
    const clock = new SimProcess(scheduler, "app");
    const endpoint = { clock, handlers: new Handlers(), identity: () => ({}), epoch: () => 0, sawEpoch() {} };
    const link = new Link(endpoint, socket, "client", { id: "server" });
    const receive = (code, id, body = Buffer.alloc(0)) =>
      socket.events.frame(new Writer().u32(0).u8(code).u32(id).bytes(body).finish());
    return { scheduler, link, receive };
  }

  test("ends the link itself if the other side's close is lost", async () => {
    const { scheduler, link, receive } = clientLink(0);
    receive(goAwayCall.code, 1);
    await scheduler.advance(4000);
    expect(link.open).toBe(true);
    await scheduler.advance(2000);
    expect(link.open).toBe(false);
  });

  test("reads the answers behind them, however much it has yet to send", async () => {
    const { scheduler, link, receive } = clientLink(30 * 1024 * 1024);
    const answer = link.ask(echoCall, "question");
    for (const id of [1, 2]) receive(goAwayCall.code, id);
    receive(REPLY, 1, pack("answer"));
    expect(await scheduler.finish(answer)).toBe("answer");
  });
});
