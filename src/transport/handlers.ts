import * as v from "valibot";
import { type ErrorCode, RingletError, toRingletError } from "../base/errors.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Audience, Call, Waiter } from "./call.js";

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

/** A point in a peer's life: one of its boots, by number and id, and the journal file and offset that it had synced. */
export const journalPointSchema = v.object({
  number: whole,
  id: v.pipe(v.string(), v.maxLength(64)),
  end: v.pipe(v.tuple([whole, whole]), v.readonly()),
});
export type JournalPoint = v.InferOutput<typeof journalPointSchema>;

/** Who is at one end of a link. A client has no id, and a peer that has not joined yet has no cluster. */
export const identitySchema = v.object({
  cluster: v.optional(v.string()),
  id: v.optional(v.string()),
  /** Random for each run of a peer, which tells two processes with one id apart. */
  boot: v.optional(v.string()),
  /** The highest feature level that a peer can run. */
  level: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1))),
  /** Where a peer can be dialled. */
  address: v.optional(v.string()),
  /** The latest that a peer has seen of the other side. Absent if it does not know who that is. */
  seen: v.optional(v.object({ point: v.optional(journalPointSchema) })),
  /** A gateway has no id of its own. Its dialler knows it by its address, behind which there may be many. */
  gateway: v.optional(v.boolean()),
  /** Told to a dialler whose token is narrow: see `model/namespace.ts`. */
  namespace: v.optional(v.pipe(v.string(), v.regex(/^[\da-f]{6,64}$/))),
});
export type Identity = Readonly<v.InferOutput<typeof identitySchema>>;

/** What a handler sees of the link that a call came on. */
export interface Inbound {
  readonly peer: PeerId;
  readonly remote: Identity;
  readonly remoteEpoch: number;
  readonly open: boolean;
  signal<Request>(call: Call<Request, void>, request: Request): void;
  onClose(listener: () => void): void;
  close(reason: string): void;
}

export type Handler<Request, Reply> = (request: Request, caller: Waiter<Reply, void>, link: Inbound) => void;

export interface Registration {
  readonly call: Call<unknown, unknown>;
  readonly handler: Handler<unknown, unknown>;
  /** How often clients have made this call. */
  requests: number;
}

export function answerWith<Reply>(outcome: Promise<Reply>, caller: Waiter<Reply, void>): void {
  outcome.then(
    (reply) => caller.reply(reply),
    (error: unknown) => caller.fail(toRingletError(error)),
  );
}

/** The calls that one process answers. */
export class Handlers {
  /** While this is false, a call with no handler may just be early, and its caller should try again. */
  complete = true;
  /** Answers the codes that have no handler of their own. */
  fallback: ((code: number) => Registration) | undefined = undefined;
  /** Gives the error for a call that must not be answered for now. */
  refusal: ((call: Call<unknown, unknown>) => RingletError | undefined) | undefined = undefined;
  /** How often clients have been answered with each error. */
  readonly errors = new Map<ErrorCode, number>();
  private readonly byCode = new Map<number, Registration>();

  /** Answers by callback, which spares the calls made for every item a promise. A throw becomes the reply. */
  on<Request, Reply>(call: Call<Request, Reply>, handler: Handler<Request, Reply>): void {
    const taken = this.byCode.get(call.code);
    if (taken) throw new Error(`Calls ${taken.call.name} and ${call.name} share code ${call.code}`);
    this.byCode.set(call.code, { call, handler, requests: 0 } as Registration);
  }

  /** Answers with what `answer` returns or throws. */
  serve<Request, Reply>(
    call: Call<Request, Reply>,
    answer: (request: Request, link: Inbound) => Reply | Promise<Reply>,
  ): void {
    this.on(call, (request, caller, link) => answerWith(Promise.resolve(answer(request, link)), caller));
  }

  /** Each call that is open to clients, by name, and how often they have made it. */
  requests(): [string, number][] {
    const open = [...this.byCode.values()].filter(({ call }) => call.audience === "client");
    return open.map(({ call, requests }) => [call.name, requests]);
  }

  audienceOf(code: number): Audience | undefined {
    return this.byCode.get(code)?.call.audience;
  }

  isSignal(code: number): boolean {
    return this.byCode.get(code)?.call.isSignal === true;
  }

  find(code: number): Registration {
    const found = this.byCode.get(code) ?? this.fallback?.(code);
    const refusal = found && this.refusal?.(found.call);
    if (refusal) throw refusal;
    if (found) return found;
    if (this.complete) throw new RingletError("invalid", `Unknown call ${code}`);
    throw new RingletError("unavailable", "The peer is still starting");
  }
}

/** Whether the other side is of a release that lacks the call. */
export function isUnknownCall(error: unknown): boolean {
  return error instanceof RingletError && error.code === "invalid" && error.message.startsWith("Unknown call");
}
