import type { Reader } from "../base/bytes.js";
import { type Clock, sleep } from "../base/clock.js";
import { type ErrorCode, RingletError, toRingletError } from "../base/errors.js";
import { LINK_MS } from "../base/timings.js";
import { AdmissionControl, Lane, MAX_UNREAD_ON_LINK_BYTES, type Source, type SourceLink } from "./admission-control.js";
import { type Audience, type Call, type Codec, pack, type Waiter } from "./call.js";
import { FAILURE, failureCodec, NO_REPLY, REPLY } from "./frames.js";
import type { Handlers, Inbound } from "./handlers.js";
import type { Access, Channel, Socket } from "./network.js";
import { audiencesOf, notAllowed } from "./roles.js";

/** Replies can turn out larger than was reckoned when their requests began. Past this much unread, reads are refused. */
const MAX_OVERSHOOT_BYTES = 64 * 1024 * 1024;
/** Less than this unread is not worth watching. */
const NOTABLE_UNREAD_BYTES = 16 * 1024;

/** Made and encoded once, and short on the wire: a refusal must cost far less than the request that it turns away. */
export const BUSY = new RingletError("overloaded", "The peer has too many requests: send fewer at once, or add peers");
export const BUSY_BYTES = Buffer.from(pack({ code: BUSY.code, message: "Busy" }));
export const STOPPING = new RingletError("unavailable", "The peer or gateway that was asked is stopping");
const busyCodec: Codec<void> = { write: (writer) => writer.rest(BUSY_BYTES), read: () => undefined };

interface AnsweringLink extends Inbound, SourceLink {
  readonly channel: Channel;
  append<T>(code: number, id: number, codec: Codec<T>, body: T): number;
}

/** One for each process, which all of its links share. */
const admissions = new WeakMap<object, AdmissionControl>();

/** The half of a link that answers the other side's calls. Clients' calls pass admission control, and members' own do not. */
export class Answering implements Source {
  readonly isMember: boolean;
  readonly admission: AdmissionControl;
  readonly lane: Lane = new Lane(this);
  /** A running mean. A peer that forwards a read has no better guess at what it will cost. */
  readReplyBytes = 0;
  private readonly audiences: readonly Audience[];
  /** Absent for a member, which is trusted with everything. */
  private readonly access: Access | undefined;
  private unanswered = 0;
  private hasAnswered = false;
  private isDraining = false;

  constructor(
    private readonly local: { readonly clock: Clock; readonly handlers: Handlers },
    readonly link: AnsweringLink,
    private readonly socket: Socket,
  ) {
    this.audiences = audiencesOf(link.channel, socket.access?.role);
    this.isMember = this.audiences.includes("member");
    this.access = this.isMember ? undefined : socket.access;
    this.admission = admissions.get(local) ?? new AdmissionControl(local.clock);
    admissions.set(local, this.admission);
    link.onClose(() => this.admission.forget(this.lane));
  }

  get unreadBytes(): number {
    return this.socket.backlogBytes;
  }

  /** Whether to read no more calls for now. A member's link is always read: awaited replies may be behind the next. */
  holdsOff(): boolean {
    const isBehind = !this.isMember && this.unreadBytes >= MAX_UNREAD_ON_LINK_BYTES;
    if (isBehind) this.admission.watch(this.lane);
    return isBehind;
  }

  take(code: number, id: number, body: Reader): void {
    if (id !== NO_REPLY) this.unanswered++;
    else if (this.local.handlers.isSignal(code)) {
      this.dispatch(code, id, body, false);
      return;
    }
    const isCounted = !this.isMember || this.local.handlers.audienceOf(code) === "client";
    if (!isCounted || this.admission.admits(this.lane)) this.dispatch(code, id, body, isCounted);
    else this.admission.defer(this.lane, code, id, body);
  }

  start(code: number, id: number, body: Reader): void {
    this.dispatch(code, id, body, true);
  }

  shed(id: number): void {
    this.countError(BUSY.code);
    this.respond(FAILURE, id, busyCodec, undefined);
  }

  endTurn(): void {
    this.admission.endTurn();
    if (this.hasAnswered && !this.isMember && this.link.open && this.unreadBytes > NOTABLE_UNREAD_BYTES) {
      this.admission.watch(this.lane);
    }
  }

  /** Refuses new calls as `unavailable`, and resolves once none is unanswered or the link closes. */
  async drain(): Promise<void> {
    this.isDraining = true;
    while (this.link.open && this.unanswered > 0) await sleep(this.local.clock, LINK_MS.drainPoll);
  }

  answer<Reply>(id: number, call: Call<unknown, Reply>, reply: Reply): void {
    if (!call.onlyReads) this.respond(REPLY, id, call.reply, reply);
    else if (this.unreadBytes > MAX_OVERSHOOT_BYTES) this.shed(id);
    else this.readReplyBytes += (this.respond(REPLY, id, call.reply, reply) - this.readReplyBytes) >> 3;
  }

  refuse(id: number, { code, message }: RingletError): void {
    this.countError(code);
    this.respond(FAILURE, id, failureCodec, { code, message });
  }

  private notAllowed(call: Call<unknown, unknown>): RingletError {
    const error = notAllowed(call);
    this.access?.refused(call.name, error);
    return error;
  }

  private countError(code: ErrorCode): void {
    const { errors } = this.local.handlers;
    if (this.link.channel === "client") errors.set(code, (errors.get(code) ?? 0) + 1);
  }

  private respond<T>(code: number, id: number, codec: Codec<T>, body: T): number {
    if (id === NO_REPLY) return 0;
    const bytes = this.link.append(code, id, codec, body);
    this.hasAnswered = true;
    this.unanswered--;
    return bytes;
  }

  private dispatch(code: number, id: number, body: Reader, isCounted: boolean): void {
    let caller: Responder<unknown> | undefined;
    try {
      const registration = this.local.handlers.find(code);
      const { call, handler } = registration;
      if (this.link.channel === "client") registration.requests++;
      if (!this.audiences.includes(call.audience)) throw this.notAllowed(call);
      if (this.isDraining) throw STOPPING;
      caller = new Responder(this, id, call);
      if (isCounted) caller.begin(body.remaining + (call.onlyReads ? this.readReplyBytes : 0));
      const request = call.request.read(body);
      if (call.bytesOf) caller.holds(call.bytesOf(request));
      handler(request, this.access?.screensCalls ? this.access.screen(call, request, caller) : caller, this.link);
    } catch (error) {
      if (caller) caller.fail(toRingletError(error));
      else this.refuse(id, toRingletError(error));
    }
  }
}

const NOT_COUNTED = -1;

class Responder<Reply> implements Waiter<Reply, void> {
  private heldBytes = NOT_COUNTED;

  constructor(
    private readonly side: Answering,
    private readonly id: number,
    private readonly call: Call<unknown, Reply>,
  ) {}

  begin(bytes: number): void {
    this.heldBytes = bytes;
    this.side.admission.count(this.side.lane, 1, bytes);
  }

  holds(bytes: number): void {
    if (this.heldBytes === NOT_COUNTED || bytes <= this.heldBytes) return;
    this.side.admission.count(this.side.lane, 0, bytes - this.heldBytes);
    this.heldBytes = bytes;
  }

  reply(value: Reply): void {
    this.end();
    this.side.answer(this.id, this.call, value);
  }

  fail(error: RingletError): void {
    this.end();
    this.side.refuse(this.id, error);
  }

  private end(): void {
    if (this.heldBytes === NOT_COUNTED) return;
    this.side.admission.count(this.side.lane, -1, -this.heldBytes);
    this.heldBytes = NOT_COUNTED;
  }
}
