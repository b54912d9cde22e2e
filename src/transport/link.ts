import * as v from "valibot";
import { Reader, Writer } from "../base/bytes.js";
import type { Clock, Timer } from "../base/clock.js";
import { ERROR_CODES, messageOf, RingletError, toRingletError } from "../base/errors.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Audience, type Call, type Codec, packed } from "./call.js";
import type { Handlers } from "./handlers.js";
import type { Channel, Socket } from "./network.js";
import { audiencesOf, notAllowed } from "./roles.js";

/**
 * Gets exactly one `reply` or `fail`, and before that perhaps `slow`. A call that never left fails as
 * `unavailable` or `overloaded`; one that left and got no reply fails as `outcome-unknown`.
 */
export interface Waiter<Reply, From = PeerId> {
  reply(value: Reply, from: From): void;
  fail(error: RingletError, from: From): void;
  slow?(from: From): void;
}

/** Who is at one end of a link. A client has no id, and a peer that has not joined yet has no cluster. */
export interface Identity {
  readonly cluster?: string;
  readonly id?: PeerId;
  /** Random for each run of a peer, which tells two processes with one id apart. */
  readonly boot?: string;
  /** A gateway has no id of its own. Its dialler knows it by its address, behind which there may be many. */
  readonly gateway?: boolean;
}

/** What a link needs of the process that holds it. */
export interface Endpoint {
  readonly clock: Clock;
  readonly handlers: Handlers;
  identity(): Identity;
  epoch(): number;
  /** The other side has a later map. Called for each of its frames until this side catches up. */
  sawEpoch(epoch: number, link: Link): void;
}

interface Pending {
  readonly call: Call<unknown, unknown>;
  readonly waiter: Waiter<unknown>;
  ageMs: number;
}

const REPLY = 0;
const FAILURE = 1;
const NO_REPLY = 0;
const SWEEP_MS = 25;
const DEFAULT_TIMEOUT_MS = 5000;
/** A frame leaves early at this size, so that the other side can start on it. */
const FULL_FRAME_BYTES = 128 * 1024;
/** Past either of these, a new call fails as `overloaded`. */
const MAX_PENDING_CALLS = 65_536;
const MAX_BACKLOG_BYTES = 128 * 1024 * 1024;
/** Past this, the other side is asking and not reading, and the link closes. */
const MAX_UNREAD_BYTES = 512 * 1024 * 1024;

export const failureSchema = v.object({ code: v.picklist(ERROR_CODES), message: v.string() });
const failureCodec = packed(failureSchema);

/**
 * Calls in both directions over one socket. All that is sent in one turn of the event loop leaves as one frame:
 * the sender's epoch (u32), then for each message its code (u8), id (u32), length (u32) and body.
 */
export class Link {
  /** The other side's id, or "" for a client. */
  readonly peer: PeerId;
  /** Messages in the frame that leaves at the end of this turn. */
  batched = 0;
  /** A call went slow and nothing has been heard since: the other side may be frozen or cut off. */
  stalled = false;
  open = true;
  /** The epoch on the other side's latest frame. */
  remoteEpoch = 0;

  private readonly audiences: readonly Audience[];
  /** The other side's calls that have yet to be answered. */
  private unanswered = 0;
  private onDrained: (() => void) | undefined;
  private frame: Writer | undefined;
  private lastFrameBytes = 0;
  private flushDue = false;
  private nextId = 1;
  private readonly pending = new Map<number, Pending>();
  private sweeper: Timer | undefined;
  private silentMs = 0;
  private readonly closeListeners: ((reason: string) => void)[] = [];

  constructor(
    private readonly local: Endpoint,
    private readonly socket: Socket,
    readonly channel: Channel,
    readonly remote: Identity,
  ) {
    this.peer = remote.id ?? "";
    this.audiences = audiencesOf(channel, socket.role);
    socket.listen({ frame: (bytes) => this.receive(bytes), closed: (reason) => this.close(reason) });
  }

  call<Request, Reply>(call: Call<Request, Reply>, request: Request, waiter: Waiter<Reply>): void {
    if (!this.open) {
      waiter.fail(new RingletError("unavailable", `The connection to ${this.describe()} is closed`), this.peer);
    } else if (this.isFull()) {
      waiter.fail(new RingletError("overloaded", `Too many requests wait on ${this.describe()}`), this.peer);
    } else {
      const id = this.nextId;
      this.nextId = (id % 0x3fffffff) + 1;
      this.append(call.code, id, call.request, request);
      this.pending.set(id, { call, waiter, ageMs: 0 } as Pending);
      this.sweeper ??= this.local.clock.after(SWEEP_MS, () => this.sweep());
    }
  }

  ask<Request, Reply>(call: Call<Request, Reply>, request: Request): Promise<Reply> {
    return new Promise((reply, fail) => this.call(call, request, { reply, fail }));
  }

  /** Sends without wanting a reply. The message is dropped if the link is closed or full. */
  tell<Request>(call: Call<Request, void>, request: Request): void {
    if (!this.isFull()) this.append(call.code, NO_REPLY, call.request, request);
  }

  onClose(listener: (reason: string) => void): void {
    this.closeListeners.push(listener);
  }

  /** Refuses new calls as `unavailable`, and resolves once the earlier ones are answered or the link closes. */
  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.onDrained = resolve;
      this.onClose(() => resolve());
      if (this.unanswered <= 0 || !this.open) resolve();
    });
  }

  close(reason: string): void {
    if (!this.open) return;
    this.open = false;
    this.flush();
    this.socket.close();
    this.sweeper?.cancel();
    for (const listener of this.closeListeners) listener(reason);
    const lost = new RingletError("outcome-unknown", `Lost the connection to ${this.describe()}: ${reason}`);
    const waiting = [...this.pending.values()];
    this.pending.clear();
    for (const { waiter } of waiting) waiter.fail(lost, this.peer);
  }

  /** For `Responder` alone. */
  answer<Reply>(id: number, codec: Codec<Reply>, reply: Reply): void {
    if (id !== NO_REPLY) this.respond(REPLY, id, codec, reply);
  }

  /** For `Responder` alone. */
  refuse(id: number, { code, message }: RingletError): void {
    const { errors } = this.local.handlers;
    if (this.channel === "client") errors.set(code, (errors.get(code) ?? 0) + 1);
    if (id !== NO_REPLY) this.respond(FAILURE, id, failureCodec, { code, message });
  }

  private respond<T>(code: number, id: number, codec: Codec<T>, body: T): void {
    this.append(code, id, codec, body);
    if (--this.unanswered <= 0) this.onDrained?.();
  }

  private isFull(): boolean {
    return this.pending.size >= MAX_PENDING_CALLS || (!this.frame && this.socket.backlogBytes > MAX_BACKLOG_BYTES);
  }

  private describe(): string {
    if (this.remote.gateway) return `the gateway at ${this.peer}`;
    return this.peer ? `peer ${this.peer.slice(0, 8)}` : "a client";
  }

  private append<T>(code: number, id: number, codec: Codec<T>, body: T): void {
    if (!this.open) return;
    const frame = this.frame ?? this.beginFrame();
    const start = frame.length;
    frame.u8(code).u32(id).u32(0);
    const bodyStart = frame.length;
    try {
      codec.write(frame, body);
    } catch (error) {
      // Half a message would garble every one behind it.
      frame.length = start;
      throw error;
    }
    frame.patchU32(bodyStart - 4, frame.length - bodyStart);
    this.batched++;
    if (frame.length >= FULL_FRAME_BYTES) this.flush();
  }

  private beginFrame(): Writer {
    if (!this.flushDue) {
      this.flushDue = true;
      this.local.clock.soon(() => {
        this.flushDue = false;
        this.flush();
        if (this.socket.backlogBytes > MAX_UNREAD_BYTES) this.close("it does not read its replies");
      });
    }
    this.frame = new Writer(Math.min(this.lastFrameBytes, FULL_FRAME_BYTES) + 256).u32(0);
    return this.frame;
  }

  /** Sends the open frame now, without waiting for the turn to end. */
  flush(): void {
    const { frame } = this;
    if (!frame) return;
    this.frame = undefined;
    this.batched = 0;
    this.lastFrameBytes = frame.length;
    frame.patchU32(0, this.local.epoch());
    this.socket.send(frame.finish());
  }

  private receive(bytes: Buffer): void {
    this.stalled = false;
    this.silentMs = 0;
    if (!isWhole(bytes)) {
      this.close("it sent a malformed frame");
      return;
    }
    const reader = new Reader(bytes);
    const epoch = reader.u32();
    this.remoteEpoch = epoch;
    if (epoch > this.local.epoch()) this.local.sawEpoch(epoch, this);
    while (this.open && reader.remaining > 0) {
      const code = reader.u8();
      const id = reader.u32();
      const end = reader.u32() + reader.offset;
      reader.end = end;
      if (code === REPLY || code === FAILURE) this.settle(id, code, reader);
      else this.dispatch(id, code, reader);
      reader.offset = end;
      reader.end = bytes.length;
    }
  }

  private settle(id: number, code: number, body: Reader): void {
    const pending = this.pending.get(id);
    if (!pending) return;
    this.pending.delete(id);
    let reply: unknown;
    let failure: RingletError | undefined;
    try {
      if (code === REPLY) reply = pending.call.reply.read(body);
      else {
        const { code, message } = failureCodec.read(body);
        failure = new RingletError(code, message);
      }
    } catch (error) {
      // The call may have taken effect, so the reader's `invalid` would be a false promise.
      failure = new RingletError("outcome-unknown", `Unreadable reply from ${this.describe()}: ${messageOf(error)}`);
    }
    if (failure) pending.waiter.fail(failure, this.peer);
    else pending.waiter.reply(reply, this.peer);
  }

  private dispatch(id: number, code: number, body: Reader): void {
    if (id !== NO_REPLY) this.unanswered++;
    try {
      const registration = this.local.handlers.find(code);
      const { call, handler } = registration;
      if (this.channel === "client") registration.requests++;
      if (!this.audiences.includes(call.audience)) throw notAllowed(call);
      if (this.onDrained) throw new RingletError("unavailable", "The peer or gateway that was asked is stopping");
      handler(call.request.read(body), new Responder(this, id, call.reply), this);
    } catch (error) {
      this.refuse(id, toRingletError(error));
    }
  }

  /** Ages calls by sweeps and not by the clock, so that a pause of this process is not blamed on the other side. */
  private sweep(): void {
    this.silentMs += SWEEP_MS;
    for (const [id, pending] of [...this.pending]) {
      if (!this.open) return;
      const { call, waiter } = pending;
      const timeoutMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS;
      // The first sweep may come at once, so it does not count.
      const waitedMs = pending.ageMs;
      pending.ageMs += SWEEP_MS;
      if (waitedMs >= timeoutMs) {
        if (this.silentMs >= Math.max(timeoutMs, DEFAULT_TIMEOUT_MS)) this.close(`silent for ${timeoutMs} ms`);
        else this.giveUp(id, waiter, `No reply from ${this.describe()} to ${call.name} in ${timeoutMs} ms`);
      } else if (call.slowMs !== undefined && waitedMs >= call.slowMs && waitedMs - SWEEP_MS < call.slowMs) {
        if (this.silentMs >= call.slowMs) this.stalled = true;
        waiter.slow?.(this.peer);
      }
    }
    const busy = this.open && this.pending.size > 0;
    this.sweeper = busy ? this.local.clock.after(SWEEP_MS, () => this.sweep()) : undefined;
    if (!busy) this.silentMs = 0;
  }

  private giveUp(id: number, waiter: Waiter<unknown>, message: string): void {
    this.pending.delete(id);
    waiter.fail(new RingletError("outcome-unknown", message), this.peer);
  }
}

class Responder<Reply> implements Waiter<Reply, void> {
  constructor(
    private readonly link: Link,
    private readonly id: number,
    private readonly codec: Codec<Reply>,
  ) {}

  reply(value: Reply): void {
    this.link.answer(this.id, this.codec, value);
  }

  fail(error: RingletError): void {
    this.link.refuse(this.id, error);
  }
}

const EPOCH_BYTES = 4;
const HEADER_BYTES = 9;

/** Whether the messages' lengths add up to the frame's. */
function isWhole(frame: Buffer): boolean {
  let at = EPOCH_BYTES;
  while (at + HEADER_BYTES <= frame.length) at += HEADER_BYTES + frame.readUInt32BE(at + HEADER_BYTES - 4);
  return at === frame.length;
}
