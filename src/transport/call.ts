import { Packr } from "msgpackr/pack";
import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { invalid, messageOf, type RingletError } from "../base/errors.js";
import type { PeerId } from "../ring/cluster-map.js";
import { checkPlainPack } from "./plain-pack.js";

/** A byte layout. `read` is the edge: it returns a checked value or throws. */
export interface Codec<T> {
  write(writer: Writer, value: T): void;
  read(reader: Reader): T;
}

/** The least that a caller must be: an application, an operator, a peer that may not have joined, or a member. */
export type Audience = "client" | "admin" | "join" | "member";

/**
 * One kind of message and its reply. Codes are part of the wire protocol:
 * 2-19 items, 20-39 replicas, 40-59 gossip, 60-79 repair, 80-99 moves, 100-119 joining, 120-199 administration,
 * 200-229 unfinished work and transactions, 230-239 subscriptions, 240-249 logs of changes,
 * 255 the link itself.
 */
export interface Call<Request, Reply> {
  readonly code: number;
  readonly name: string;
  readonly audience: Audience;
  readonly request: Codec<Request>;
  readonly reply: Codec<Reply>;
  /** The caller's `slow` fires after this long plus the round trips that the call needs. Never, if absent. */
  readonly slowMs?: number;
  /** How many round trips to other peers the callee may need, one after another, before it can answer. */
  readonly onwardTrips?: number;
  /** When the caller gives up with `outcome-unknown`. 5 s if absent. */
  readonly timeoutMs?: number;
  /** It changes nothing and its reply may be large, so it can still be refused once that reply is known. */
  readonly onlyReads?: true;
  /** It is sent with `Link.signal`, and its handler does next to nothing. Admission control never drops it. */
  readonly isSignal?: true;
  /** For a request that may be large or costly: about how many bytes it keeps, or has a peer go through. */
  bytesOf?(request: Request): number;
  /** Whether a reply says that nothing was stored, which it can know only of its own attempt. */
  storedNothing?(reply: Reply): boolean;
}

/**
 * Gets exactly one `reply` or `fail`, and before that perhaps `slow`. A call that never left fails as
 * `unavailable` or `overloaded`; one that left and got no reply fails as `outcome-unknown`.
 */
export interface Waiter<Reply, From = PeerId> {
  reply(value: Reply, from: From): void;
  fail(error: RingletError, from: From): void;
  slow?(from: From): void;
  /** Tells a caller's link how much memory its request has turned out to take. */
  holds?(bytes: number): void;
}

export const nothing: Codec<void> = { write: () => {}, read: () => undefined };

// These options give plain MessagePack: by default msgpackr writes a private format and accepts cycles.
const packr = new Packr({ useRecords: false, structuredClone: false, skipValues: [undefined] });

/** The result shares its backing memory with later ones: copy it if it is kept. */
export function pack(value: unknown): Buffer {
  return packr.pack(value);
}

export function unpack<T>(schema: v.GenericSchema<unknown, T>, bytes: Uint8Array): T {
  let decoded: unknown;
  try {
    checkPlainPack(bytes);
    decoded = packr.unpack(bytes);
  } catch (error) {
    throw invalid(`Malformed MessagePack: ${messageOf(error).slice(0, 100)}`);
  }
  const result = v.safeParse(schema, decoded, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  // The path and the message quote the input, which may be megabytes long.
  const where = `${v.getDotPath(issue) ?? "its root"}: ${issue.message}`.slice(0, 300);
  throw invalid(`Malformed message at ${where}`);
}

/** MessagePack checked against a schema: for every message that is not sent once an item. */
export function packed<T>(schema: v.GenericSchema<unknown, T>): Codec<T> {
  return {
    write: (writer, value) => writer.rest(pack(value)),
    read: (reader) => unpack(schema, reader.rest()),
  };
}

/** A schema stands for its `packed` codec. */
type Layout<T> = Codec<T> | v.GenericSchema<unknown, T>;

/** A call with no more to say of itself than this. Spread the result to add the other fields. */
export function defineCall<Request, Reply>(
  code: number,
  name: string,
  audience: Audience,
  request: Layout<Request>,
  reply: Layout<Reply>,
  timeoutMs?: number,
): Call<Request, Reply> {
  const codecOf = <T>(layout: Layout<T>): Codec<T> => ("read" in layout ? layout : packed(layout));
  return { code, name, audience, request: codecOf(request), reply: codecOf(reply), timeoutMs };
}
