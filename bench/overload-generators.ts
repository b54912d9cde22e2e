// Two sources of the same load: half gets and half puts, of 100-byte values.
import { Writer } from "../src/base/bytes.js";
import { systemClock } from "../src/base/clock.js";
import { systemRandom } from "../src/base/random.js";
import type { Database } from "../src/client/database.js";
import { encodeValue } from "../src/client/values.js";
import { Stamper } from "../src/model/stamp.js";
import { getCall, putCall } from "../src/protocol/items.js";
import { positionOf } from "../src/ring/position.js";
import { BUSY_BYTES } from "../src/transport/answering.js";
import { pack } from "../src/transport/call.js";
import { REPLY } from "../src/transport/frames.js";
import type { Socket } from "../src/transport/network.js";
import { WebSocketNetwork } from "../src/transport/websocket.js";

export const KEYS = 16_384;
export const VALUE = "v".repeat(100);
const FRAME_CALLS = 128;
const SAMPLE_EVERY = 61;

export const keyAt = (index: number): string => `user:${index % KEYS}`;

/** Sends about this many more requests. */
type Offer = (count: number) => void;

export class Tally {
  offered = 0;
  served = 0;
  refused = 0;
  failed = 0;
  servedMs: number[] = [];
  refusedMs: number[] = [];
  onAnswers = (): void => {};

  get unanswered(): number {
    return this.offered - this.served - this.refused - this.failed;
  }

  add(outcome: "served" | "refused" | "failed", sentAt: number): void {
    if (++this[outcome] % SAMPLE_EVERY !== 0 || outcome === "failed") return;
    (outcome === "served" ? this.servedMs : this.refusedMs).push(performance.now() - sentAt);
  }

  clearLatencies(): void {
    this.servedMs = [];
    this.refusedMs = [];
  }
}

export function libraryLoad(db: Database, tally: Tally): Offer {
  return (count) => {
    const sentAt = performance.now();
    const end = (outcome: "served" | "refused" | "failed"): void => {
      tally.add(outcome, sentAt);
      tally.onAnswers();
    };
    const served = (): void => end("served");
    const failed = ({ code }: { code: string }): void => end(code === "overloaded" ? "refused" : "failed");
    for (let left = count; left >= 1; left--) {
      const key = keyAt((tally.offered >> 1) + (tally.offered % 2) * (KEYS / 2));
      (tally.offered++ % 2 ? db.get(key) : db.put(key, VALUE)).then(served, failed);
    }
  };
}

/** Frames are laid out beforehand, and get only new ids and stamps. No reply is decoded, and no refusal is retried. */
export async function wireLoad(db: Database, addresses: readonly string[], tally: Tally): Promise<Offer> {
  const [table] = await db.userTables();
  const stamper = new Stamper(systemClock, systemRandom);
  const templates = Array.from({ length: (2 * KEYS) / FRAME_CALLS }, (_, at) => template(table?.id ?? 0, at));
  const sentAt: number[] = [];
  const onFrame = (frame: Buffer): void => {
    for (let at = 4, length = 0; at < frame.length; at += 9 + length) {
      length = frame.readUInt32BE(at + 5);
      const outcome = frame[at] === REPLY ? "served" : length === BUSY_BYTES.length ? "refused" : "failed";
      tally.add(outcome, sentAt[Math.floor((frame.readUInt32BE(at + 1) - 1) / FRAME_CALLS)] ?? 0);
    }
    tally.onAnswers();
  };
  const sockets = await Promise.all(addresses.map((address) => greeted(address, onFrame)));
  return (count) => {
    for (let left = count; left >= FRAME_CALLS; left -= FRAME_CALLS) {
      const number = sentAt.push(performance.now()) - 1;
      const { bytes, ids, stamps } = templates[number % templates.length] as Template;
      const frame = Buffer.from(bytes);
      for (const at of ids) frame.writeUInt32BE(++tally.offered, at);
      const { time } = stamper.next(0);
      for (const at of stamps) frame.writeDoubleBE(time, at);
      sockets[number % sockets.length]?.send(frame);
    }
  };
}

interface Template {
  readonly bytes: Buffer;
  /** The offsets of the fields that change. */
  readonly ids: number[];
  readonly stamps: number[];
}

function template(tableId: number, number: number): Template {
  const frame = new Writer().u32(0);
  const [ids, stamps]: [number[], number[]] = [[], []];
  for (let at = 0; at < FRAME_CALLS; at++) {
    const isGet = at % 2 === 1;
    // Gets keep away from the keys that are being written, as they would among millions.
    const position = positionOf(tableId, keyAt(((number * FRAME_CALLS + at) >> 1) + (isGet ? KEYS / 2 : 0)));
    const request = { position, hops: 0, quorum: undefined, sloppy: undefined };
    const body = new Writer();
    getCall.request.write(body, request);
    ids.push(frame.length + 1);
    if (!isGet) {
      // A put begins as a get does, and its stamp comes next.
      stamps.push(frame.length + 9 + body.length);
      body.length = 0;
      const stamp = { time: 0, origin: 1 };
      putCall.request.write(body, { ...request, stamp, after: undefined, ttlMs: 0, content: encodeValue(VALUE) });
    }
    frame
      .u8(isGet ? getCall.code : putCall.code)
      .u32(0)
      .bytes(body.finish());
  }
  return { bytes: frame.finish(), ids, stamps };
}

async function greeted(address: string, onFrame: (frame: Buffer) => void): Promise<Socket> {
  const socket = await new WebSocketNetwork().dial(address, "client", 5000);
  socket.send(Buffer.from(pack({ protocols: [1], from: {} })));
  await new Promise((frame, closed) => socket.listen({ frame, closed }));
  socket.listen({ frame: onFrame, closed: () => {} });
  return socket;
}
