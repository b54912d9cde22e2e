import { Reader } from "../base/bytes.js";
import type { Clock, Timer } from "../base/clock.js";
import { invariant, RingletError } from "../base/errors.js";
import { Queue } from "../base/queue.js";
import { LINK_MS, TIMEOUT_MS } from "../base/timings.js";
import type { PeerId } from "../ring/cluster-map.js";
import { Answering, STOPPING } from "./answering.js";
import type { Call, Codec, Waiter } from "./call.js";
import { Calling } from "./calling.js";
import { emptyFrame, type FrameWriter, recycle } from "./frame-writer.js";
import { FAILURE, goAwayCall, isWhole, NO_REPLY, REPLY } from "./frames.js";
import type { Handlers, Identity } from "./handlers.js";
import { Heartbeat } from "./heartbeat.js";
import type { Channel, Socket } from "./network.js";

/** What a link needs of the process that holds it. */
export interface Endpoint {
  readonly clock: Clock;
  readonly handlers: Handlers;
  /** `to` is the peer that is about to be told, if that is known. */
  identity(to?: PeerId): Identity;
  /** Sees every dialler, even one that is then refused. */
  dialledBy?(remote: Identity, channel: Channel): void;
  /** Sees the other side of every handshake, whichever side dialled. It throws to refuse the link. */
  check?(remote: Identity, channel: Channel, dialler: "local" | "remote"): void;
  epoch(): number;
  /** The other side has a later map. Called for each of its frames until this side catches up. */
  sawEpoch(epoch: number, link: Link): void;
}

/** Requests that will leave in a few calls, which `seal` makes. It may be asked twice. A link has one at a time. */
export interface Unsealed {
  seal(): void;
}

/** A frame leaves early at this size, so that the other side can start on it. */
const FULL_FRAME_BYTES = 128 * 1024;
/** If all of a turn's requests went as one, each process would wait idle while the next one worked on them. */
export const FULL_CLIENT_BATCH = 128;
/**
 * Behind this many unanswered calls, a client's next frame waits for their answers, for `LINK_MS.maxHold` at most.
 * Each frame costs the cluster six messages and three syncs, so a steady trickle of small ones would saturate it.
 */
const HOLD_BEHIND_CALLS = 4;
/** Past either of these, a new call fails as `overloaded`. */
const MAX_PENDING_CALLS = 32_768;
const MAX_BACKLOG_BYTES = 64 * 1024 * 1024;
/** Past this, a member is asking and not reading, and the link closes. Clients are held back far sooner. */
const MAX_UNREAD_BYTES = 512 * 1024 * 1024;
/** The rest of a long frame waits for the next turn, so that gossip is heard in between. */
const MAX_MESSAGES_PER_TURN = 4096;
/** A frame this long holds a large value, and the replies behind it have had to wait for the wire. */
const LONG_FRAME_BYTES = 2 * FULL_FRAME_BYTES;
const GO_AWAYS_IN_A_DRAIN = 2;

/** Calls in both directions over one socket. All that is sent in one turn of the event loop leaves as one frame. */
export class Link {
  /** The other side's id, or "" for a client. */
  readonly peer: PeerId;
  /** Messages in the frame that leaves at the end of this turn. */
  private batched = 0;
  /** A call went slow and nothing has been heard since: the other side may be frozen or cut off. Or it is stopping. */
  stalled = false;
  open = true;
  /** This side has stopped reading from the socket. */
  isPaused = false;
  /** The epoch on the other side's latest frame. */
  remoteEpoch = 0;

  /** Of the frames that have arrived and are not yet read to their end. */
  unparsedBytes = 0;

  /** The unanswered writes that share another's call. Each counts as a call when a frame is held. */
  sharedCalls = 0;

  readonly heartbeat: Heartbeat;
  readonly calling: Calling;

  private readonly answering: Answering;
  private readonly inbox = new Queue<Reader>();
  private full: RingletError | undefined = undefined;
  private turnMessages = 0;
  private sawLongFrame = false;
  private partialBytes = 0;
  private frame: FrameWriter | undefined = undefined;
  private unsealed: Unsealed | undefined = undefined;
  private reserved = 0;
  private lastFrameBytes = 0;
  private flushDue = false;
  private hold: Timer | undefined = undefined;
  private nextId = 1;
  private goAwaysTaken = 0;
  private closingTime: Timer | undefined = undefined;
  private readonly closeListeners: ((reason: string) => void)[] = [];

  constructor(
    private readonly local: Endpoint,
    private readonly socket: Socket,
    readonly channel: Channel,
    readonly remote: Identity,
    handshakeMs = 0,
  ) {
    this.peer = remote.id ?? "";
    this.answering = new Answering(local, this, socket);
    this.heartbeat = new Heartbeat(socket);
    this.calling = new Calling(local.clock, this, this.answering.isMember, handshakeMs);
    socket.listen({
      frame: (bytes) => this.receive(bytes),
      closed: (reason) => this.close(reason),
      pong: () => this.heartbeat.heard(),
    });
  }

  call<Request, Reply>(call: Call<Request, Reply>, request: Request, waiter: Waiter<Reply>): void {
    if (!this.open) {
      waiter.fail(new RingletError("unavailable", `The connection to ${this.describe()} is closed`), this.peer);
    } else if (this.goAwaysTaken > 0) waiter.fail(STOPPING, this.peer);
    else if (this.isFull()) {
      this.full ??= new RingletError("overloaded", `Too many requests wait on ${this.describe()}`);
      waiter.fail(this.full, this.peer);
    } else {
      const id = this.nextId;
      const sentBefore = this.heartbeat.sentBytes;
      if (this.calling.pending.size === 0) this.heartbeat.wake();
      this.nextId = (id % 0x3fffffff) + 1;
      this.append(call.code, id, call.request, request);
      this.calling.add(id, call, waiter, sentBefore);
      if (this.channel === "client" && this.batched + this.reserved >= FULL_CLIENT_BATCH) this.flush();
    }
  }

  /** Keeps room in the open frame for one more request of `unsealed`. A costly one takes the places of several. */
  reserve(unsealed: Unsealed, places = 1): void {
    while (this.unsealed && this.unsealed !== unsealed) this.flush();
    this.unsealed = unsealed;
    this.reserved += places;
    if (this.batched + this.reserved >= FULL_CLIENT_BATCH) this.flush();
    else this.endTurnSoon();
  }

  ask<Request, Reply>(call: Call<Request, Reply>, request: Request): Promise<Reply> {
    return new Promise((reply, fail) => this.call(call, request, { reply, fail }));
  }

  /** Sends without wanting a reply. The message is dropped if the link is closed or full. */
  tell<Request>(call: Call<Request, void>, request: Request): void {
    if (!this.isFull()) this.append(call.code, NO_REPLY, call.request, request);
  }

  /** As `tell`, but it arrives unless the link closes. So the sender must bound how many it sends. */
  signal<Request>(call: Call<Request, void>, request: Request): void {
    this.append(call.code, NO_REPLY, call.request, request);
  }

  onClose(listener: (reason: string) => void): void {
    this.closeListeners.push(listener);
  }

  /** Resolves once closing would leave no call of the other side in doubt, or that side has stopped answering. */
  async drain(): Promise<void> {
    const goAway = (): Promise<void> => this.ask(goAwayCall, undefined).catch(() => {});
    await Promise.all([goAway(), this.answering.drain()]);
    await this.answering.drain();
    // This reply shows that the answers before it were read. A close could otherwise cut them off.
    await goAway();
  }

  close(reason: string): void {
    if (!this.open) return;
    this.open = false;
    this.flush();
    this.socket.close();
    this.closingTime?.cancel();
    for (const listener of this.closeListeners) listener(reason);
    this.calling.close(reason);
  }

  /** Whether one more call would share a frame with others. */
  get isGathering(): boolean {
    return this.batched + this.reserved > 0 || (this.awaitsTurn && this.calling.pending.size < FULL_CLIENT_BATCH);
  }

  /** Old calls that are stuck do not count: only those sent after the latest to be answered. */
  private get awaitsTurn(): boolean {
    const ahead = Math.min(this.calling.pending.size, this.nextId - 1 - this.calling.latestAnswered) - this.batched;
    return this.channel === "client" && ahead > 0 && ahead + this.sharedCalls >= HOLD_BEHIND_CALLS;
  }

  private isFull(): boolean {
    return this.calling.pending.size >= MAX_PENDING_CALLS || this.socket.backlogBytes > MAX_BACKLOG_BYTES;
  }

  describe(): string {
    if (this.remote.gateway) return `the gateway at ${this.peer}`;
    return this.peer ? `peer ${this.peer.slice(0, 8)}` : "a client";
  }

  wasCarrying(): boolean {
    const { partialBytes = 0 } = this.socket;
    const was = this.sawLongFrame || partialBytes > this.partialBytes;
    this.sawLongFrame = false;
    this.partialBytes = partialBytes;
    return was;
  }

  /** For `Answering` alone. Returns the length of the body. */
  append<T>(code: number, id: number, codec: Codec<T>, body: T): number {
    if (!this.open) return 0;
    const frame = this.frame ?? this.beginFrame();
    const start = frame.length;
    frame.u8(code).u32(id).u32(0);
    const bodyStart = frame.length;
    const bytesBefore = frame.totalBytes;
    try {
      codec.write(frame, body);
    } catch (error) {
      // Half a message would garble every one behind it.
      frame.takeBack(start);
      throw error;
    }
    const bodyBytes = frame.totalBytes - bytesBefore;
    frame.patchU32(bodyStart - 4, bodyBytes);
    this.batched++;
    if (frame.totalBytes >= FULL_FRAME_BYTES) this.flush();
    return bodyBytes;
  }

  private endTurnSoon(): void {
    if (this.flushDue) return;
    this.flushDue = true;
    this.local.clock.soon(this.endTurn);
  }

  private readonly endTurn = (): void => {
    this.flushDue = false;
    if ((this.frame || this.unsealed) && this.awaitsTurn) {
      this.hold ??= this.local.clock.after(LINK_MS.maxHold, () => this.flush());
    } else this.flush();
    this.answering.endTurn();
    if (this.socket.backlogBytes > MAX_UNREAD_BYTES) this.close("it does not read its replies");
    this.turnMessages = 0;
    this.readOn();
  };

  private beginFrame(): FrameWriter {
    this.endTurnSoon();
    this.frame = emptyFrame(Math.min(this.lastFrameBytes, FULL_FRAME_BYTES) + 256).u32(0);
    return this.frame;
  }

  /** Sends the open frame now, without waiting for the turn to end. `also` joins it, reserved or not. */
  flush(also?: Unsealed): void {
    const { unsealed } = this;
    this.unsealed = undefined;
    this.reserved = 0;
    this.hold?.cancel();
    this.hold = undefined;
    unsealed?.seal();
    also?.seal();
    const { frame } = this;
    if (!frame) return;
    this.frame = undefined;
    this.batched = 0;
    this.lastFrameBytes = frame.length;
    frame.patchU32(0, this.local.epoch());
    this.heartbeat.sending(frame.totalBytes);
    const parts = frame.parts();
    if (!this.socket.sendParts) this.socket.send(parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts));
    else if (this.socket.sendParts(parts)) recycle(frame);
  }

  /** Goes on with the frames that have arrived, as far as this turn and the other side's reading allow. */
  readOn(): void {
    for (let frame = this.inbox.first; frame; frame = this.inbox.first) {
      if (!this.readMessages(frame)) return;
      this.unparsedBytes -= frame.end;
      this.inbox.shift();
    }
    invariant(this.unparsedBytes === 0, "an empty inbox to hold no bytes");
    if (this.isPaused) this.socket.resume?.();
    this.isPaused = false;
  }

  private receive(bytes: Buffer): void {
    this.stalled = this.goAwaysTaken > 0;
    this.calling.silentMs = 0;
    this.heartbeat.heard();
    if (!isWhole(bytes)) {
      this.close("it sent a malformed frame");
      return;
    }
    this.sawLongFrame ||= bytes.length >= LONG_FRAME_BYTES;
    const reader = new Reader(bytes);
    const epoch = reader.u32();
    this.remoteEpoch = epoch;
    if (epoch > this.local.epoch()) this.local.sawEpoch(epoch, this);
    if (this.inbox.length > 0) {
      this.isPaused = true;
      this.socket.pause?.();
    } else if (this.readMessages(reader)) return;
    this.unparsedBytes += bytes.length;
    this.inbox.push(reader);
  }

  /** Whether it got to the end. If not, something is due to call `readOn`. */
  private readMessages(reader: Reader): boolean {
    const frameEnd = reader.end;
    while (this.open && reader.remaining > 0) {
      if (this.turnMessages >= MAX_MESSAGES_PER_TURN) {
        this.endTurnSoon();
        return false;
      }
      const code = reader.u8();
      const isCall = code !== REPLY && code !== FAILURE;
      // A go-away is taken even while calls are held off, since the answers that would end the hold may be behind it.
      const isGoAway = code === goAwayCall.code && this.goAwaysTaken < GO_AWAYS_IN_A_DRAIN;
      if (isCall && !isGoAway && this.answering.holdsOff()) {
        reader.offset--;
        return false;
      }
      this.turnMessages++;
      const id = reader.u32();
      const end = reader.u32() + reader.offset;
      reader.end = end;
      if (code === goAwayCall.code) this.takeGoAway(id);
      else if (isCall) this.answering.take(code, id, reader);
      else {
        if (this.hold) this.endTurnSoon();
        this.calling.settle(id, code, reader);
      }
      reader.offset = end;
      reader.end = frameEnd;
    }
    return true;
  }

  private takeGoAway(id: number): void {
    this.goAwaysTaken++;
    this.stalled = true;
    // Nothing more is sent, so if the other side's close were lost, nothing would show that it has gone.
    this.closingTime ??= this.local.clock.after(TIMEOUT_MS.call, () => this.close("it has stopped"));
    this.append(REPLY, id, goAwayCall.reply, undefined);
  }
}
