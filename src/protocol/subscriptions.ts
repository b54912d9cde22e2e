// A subscription asks for one notice: that an item may have changed. Each call here is answered at once, so a watcher
// that waits has no call open, and nothing for admission control, a timeout or a drain to count.
import { SLOW_MS, WATCH_MS } from "../base/timings.js";
import { checkPosition } from "../ring/position.js";
import { type Call, type Codec, defineCall, nothing } from "../transport/call.js";
import { type Addressed, COORDINATOR_TRIPS, type GetReply, getCall } from "./items.js";
import { type ReplicaRead, type ReplicaRecord, replicaReadCall, toReplica } from "./replicas.js";

export interface Numbered<Request> {
  /** Names the subscription on its link. Each attempt has its own. */
  readonly id: number;
  readonly request: Request;
}

const idCodec: Codec<number> = { write: (writer, id) => writer.f64(id), read: (reader) => reader.whole() };

export const addressedCodec: Codec<Addressed> = {
  write: (writer, { position, hops }) => writer.latin1(position).u8(hops),
  read: (reader) => ({ position: checkPosition(reader.latin1()), hops: reader.u8() }),
};

function numbered<Request>(codec: Codec<Request>): Codec<Numbered<Request>> {
  return {
    write: (writer, { id, request }) => codec.write(writer.f64(id), request),
    read: (reader) => ({ id: reader.whole(), request: codec.read(reader) }),
  };
}

/** To a coordinator. On a quorum table the reply is the item, as read from the very replicas that will give notice. */
export const subscribeCall: Call<Numbered<Addressed>, GetReply | undefined> = {
  code: 230,
  name: "subscribe",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: COORDINATOR_TRIPS,
  request: numbered(addressedCodec),
  reply: {
    write: (writer, reply) => reply && getCall.reply.write(writer, reply),
    read: (reader) => (reader.remaining > 0 ? getCall.reply.read(reader) : undefined),
  },
};

/** From a coordinator. A replica of a strong table always answers that it agrees, since the owner does the reading. */
export const replicaSubscribeCall: Call<Numbered<ReplicaRead>, ReplicaRecord> = {
  code: 39,
  name: "replica-subscribe",
  onlyReads: true,
  ...toReplica,
  request: numbered(replicaReadCall.request),
  reply: replicaReadCall.reply,
};

/** To the subscriber. It ends the subscription, and may overtake the reply that began it. */
export const noticeCall: Call<number, void> = {
  ...defineCall(231, "notice", "client", idCodec, nothing),
  isSignal: true,
};

export const unsubscribeCall: Call<number, void> = {
  ...defineCall(232, "unsubscribe", "client", idCodec, nothing),
  isSignal: true,
};

/**
 * One for all the subscriptions on a link. It shows each side that the other is still there. The reply is the checksum of
 * the notices sent on that link: no other message is sent just once, and with no answer to show that it arrived.
 */
export const keepSubscriptionsCall: Call<void, number> = {
  ...defineCall(233, "keep-subscriptions", "client", nothing, idCodec),
  slowMs: WATCH_MS.silence,
};

export function withNotice(checksum: number, id: number): number {
  return (checksum + id) % 2 ** 32;
}
