import { type ErrorCode, RingletError, toRingletError } from "../base/errors.js";
import type { Audience, Call } from "./call.js";
import type { Link, Waiter } from "./link.js";

export type Handler<Request, Reply> = (request: Request, caller: Waiter<Reply, void>, link: Link) => void;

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
  fallback: ((code: number) => Registration) | undefined;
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
    answer: (request: Request, link: Link) => Reply | Promise<Reply>,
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

  find(code: number): Registration {
    const found = this.byCode.get(code) ?? this.fallback?.(code);
    if (found) return found;
    if (this.complete) throw new RingletError("invalid", `Unknown call ${code}`);
    throw new RingletError("unavailable", "The peer is still starting");
  }
}

/** Whether the other side is of a release that lacks the call. */
export function isUnknownCall(error: unknown): boolean {
  return error instanceof RingletError && error.code === "invalid" && error.message.startsWith("Unknown call");
}
