import * as v from "valibot";
import type { Clock } from "../base/clock.js";
import { hasCode, messageOf, RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { PeerId } from "../ring/cluster-map.js";
import { pack, unpack } from "./call.js";
import { failureSchema } from "./frames.js";
import { type Identity, identitySchema } from "./handlers.js";
import { type Endpoint, Link } from "./link.js";
import type { Channel, Network, Socket } from "./network.js";

/** The protocol versions that this release speaks. Two sides use the highest that they share. */
const PROTOCOLS = [1];
/** What a dialler says of itself is kept for as long as its link. */
const MAX_HELLO_BYTES = 4096;

const helloSchema = v.object({ protocols: v.array(v.number()), from: identitySchema, to: v.optional(v.string()) });
const welcomeSchema = v.union([
  v.object({ protocol: v.picklist(PROTOCOLS), from: identitySchema }),
  v.object({ error: failureSchema }),
]);

export interface Destination {
  readonly address: string;
  readonly channel: Channel;
  /** The peer that should be there. An address may since have passed to another. */
  readonly id?: PeerId;
}

/**
 * Rejects with `removed` if the other side knows this peer as removed, with `unauthorized` over a token or a
 * certificate, and otherwise with `unavailable`.
 */
export async function dialLink(local: Endpoint, network: Network, to: Destination): Promise<Link> {
  let socket: Socket | undefined;
  try {
    const began = local.clock.elapsed();
    socket = await network.dial(to.address, to.channel, TIMEOUT_MS.handshake);
    return await greet(local, socket, to, local.clock.elapsed() - began);
  } catch (error) {
    socket?.close();
    if (hasCode(error, "removed")) throw error;
    const code = !socket && hasCode(error, "unauthorized") ? "unauthorized" : "unavailable";
    throw new RingletError(code, `Cannot reach ${to.address}: ${messageOf(error)}`, { cause: error });
  }
}

function greet(local: Endpoint, socket: Socket, destination: Destination, dialMs: number): Promise<Link> {
  const { address, channel, id: to } = destination;
  const linked = onFirstFrame(local.clock, socket, (frame, waitedMs) => {
    const welcome = unpack(welcomeSchema, frame);
    if ("error" in welcome) throw new RingletError(welcome.error.code, welcome.error.message);
    const { from } = welcome;
    if (from.gateway && to !== undefined && to !== address) {
      throw new RingletError("unavailable", `a gateway is there now, not peer ${to}`);
    }
    local.check?.(from, channel, "local");
    // The dial and the greeting each took a round trip or more, and one pause of the other side lengthens only one.
    return new Link(local, socket, channel, from.gateway ? { ...from, id: address } : from, Math.min(dialMs, waitedMs));
  });
  socket.send(Buffer.from(pack({ protocols: PROTOCOLS, from: local.identity(to), to })));
  return linked;
}

/** Answers a dialler. `admit` throws to turn it away; the dialler is told why, and the result is `undefined`. */
export async function acceptLink(
  local: Endpoint,
  socket: Socket,
  channel: Channel,
  admit: (remote: Identity, channel: Channel) => void,
): Promise<Link | undefined> {
  try {
    return await onFirstFrame(local.clock, socket, (frame, waitedMs) => {
      if (frame.length > MAX_HELLO_BYTES) throw new RingletError("too-large", "the handshake is over 4 KiB");
      const hello = unpack(helloSchema, frame);
      local.dialledBy?.(hello.from, channel);
      const self = local.identity(hello.from.id);
      const protocol = PROTOCOLS.findLast((version) => hello.protocols.includes(version));
      if (protocol === undefined) {
        throw new RingletError("invalid", `it speaks protocol ${PROTOCOLS.join(", ")} only: upgrade the older side`);
      }
      checkIdentity(self, hello.from, hello.to, channel);
      admit(hello.from, channel);
      local.check?.(hello.from, channel, "remote");
      socket.send(Buffer.from(pack({ protocol, from: { ...self, namespace: socket.access?.namespace } })));
      // The dialler sent its hello on hearing that the socket was accepted, so the wait was one round trip.
      return new Link(local, socket, channel, hello.from, waitedMs);
    });
  } catch (error) {
    const { code, message } = toRingletError(error);
    socket.send(Buffer.from(pack({ error: { code, message } })));
    socket.close();
    return undefined;
  }
}

function checkIdentity(self: Identity, remote: Identity, expected: PeerId | undefined, channel: Channel): void {
  if (self.cluster && remote.cluster && self.cluster !== remote.cluster) {
    throw new RingletError("unauthorized", `it belongs to cluster ${self.cluster}, not to ${remote.cluster}`);
  }
  if (expected !== undefined && expected !== self.id && !self.gateway) {
    throw new RingletError("unavailable", `peer ${self.id} is there now, not ${expected}`);
  }
  const forMembers = channel !== "client" && channel !== "join";
  if (forMembers && !(self.cluster && remote.cluster && remote.id)) {
    throw new RingletError("unavailable", "one side has not joined a cluster yet");
  }
  if (forMembers && remote.id === self.id) throw new RingletError("unavailable", "it has the caller's own id");
}

/** Runs `handle` in the very turn of the first frame, so that a link made there misses none of those behind it. */
function onFirstFrame<T>(clock: Clock, socket: Socket, handle: (frame: Buffer, waitedMs: number) => T): Promise<T> {
  const began = clock.elapsed();
  return new Promise((resolve, reject) => {
    const finish = (settle: () => void): void => {
      timer.cancel();
      socket.listen({ frame: () => {}, closed: () => {} });
      try {
        settle();
      } catch (error) {
        reject(error);
      }
    };
    const fail = (reason: string): void => finish(() => reject(new RingletError("unavailable", reason)));
    const timer = clock.after(TIMEOUT_MS.handshake, () => fail(`no handshake in ${TIMEOUT_MS.handshake} ms`));
    socket.listen({ frame: (frame) => finish(() => resolve(handle(frame, clock.elapsed() - began))), closed: fail });
  });
}
