import type { RingletError } from "../base/errors.js";
import type { Call, Waiter } from "./call.js";

/** Whose secret a caller gave: an application's, an operator's, or a peer's. */
export const ROLES = ["client", "admin", "peer"] as const;
export type Role = (typeof ROLES)[number];

/** What the token that opened a connection may do. */
export interface Access {
  readonly role: Role;
  /** For a narrow token: see `model/namespace.ts`. */
  readonly namespace: string | undefined;
  /** False for an application's token with no limits, whose calls so cost nothing more. */
  readonly screensCalls: boolean;
  /** Throws to refuse the request. Gives the waiter to answer it by, which may leave parts of the reply out. */
  screen<Request, Reply>(
    call: Call<Request, Reply>,
    request: Request,
    caller: Waiter<Reply, void>,
  ): Waiter<Reply, void>;
  /** Hears of a call that its role does not allow. */
  refused(call: string, error: RingletError): void;
}

/**
 * What a connection is for. Peers keep gossip, requests and bulk copying on separate connections, so that a large
 * transfer delays neither of the others. `join` is for a peer that is not yet known to belong to the cluster.
 */
export const CHANNELS = ["client", "join", "gossip", "data", "bulk"] as const;
export type Channel = (typeof CHANNELS)[number];

export interface SocketEvents {
  frame(bytes: Buffer): void;
  closed(reason: string): void;
  /** The answer to a `ping`. */
  pong?(): void;
}

/** An open, ordered stream of frames. */
export interface Socket {
  /** What the side that dialled has proved itself to be. Absent where this side dialled, or has no secrets. */
  readonly access?: Access | undefined;
  /** The socket keeps `frame`: leave it alone afterwards. */
  send(frame: Buffer): void;
  /** As `send` of the parts joined, for a socket that need not join them. Returns whether it is done with them already. */
  sendParts?(parts: readonly Buffer[]): boolean;
  /** Bytes given to `send` that have not left yet. */
  readonly backlogBytes: number;
  /** How much of the next frame has arrived. This and the next two are absent where frames arrive whole and at once. */
  readonly partialBytes?: number;
  /** Stops reading, which in time stops the other side from sending. A few more frames may still come. */
  pause?(): void;
  resume?(): void;
  /** Asks for a sign of life, which waits for no call to end. Absent where a connection cannot die in silence. */
  ping?(): void;
  /** Replaces the listener. */
  listen(events: SocketEvents): void;
  /** The other side gets what has already left, then `closed`. */
  close(): void;
}

export interface Network {
  /** Rejects with the reason when the address refuses. */
  dial(address: string, channel: Channel, timeoutMs: number): Promise<Socket>;
  /** Closes every socket that it dialled, and dials no more. One that no link has taken would keep the process alive. */
  close?(): void;
}
