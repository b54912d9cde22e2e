// A ring as bytes, which take a tenth of the room of its MessagePack. They are the peers that it names, its start, and
// then its ranges. A range gives its peers by their places in that list, and starts where the one before it ends.
import { Buffer } from "node:buffer";
import { Reader, Writer } from "../base/bytes.js";
import type { PeerId, Range } from "./cluster-map.js";

/** The bit that says that a range has the field, or 0 if all have it. A new field does not compile until it is here. */
const HAS = {
  ...{ start: 0, end: 0, generation: 0, replicas: 0 },
  ...{ next: 1, former: 2, mark: 4, purged: 8, bytes: 16, hot: 32 },
} satisfies Record<keyof Range, number>;

export function writeRing(ring: readonly Range[]): Buffer {
  const places = new Map<PeerId, number>();
  const body = new Writer().latin1(ring[0]?.start ?? "");
  const writePeers = (peers: readonly PeerId[]): void => {
    body.u32(peers.length);
    for (const peer of peers) {
      if (!places.has(peer)) places.set(peer, places.size);
      body.u32(places.get(peer) as number);
    }
  };
  body.list(ring, (_, { end, generation, replicas, next, former, mark, purged, bytes, hot }) => {
    const ofMoves = (next ? HAS.next : 0) | (former.length > 0 ? HAS.former : 0);
    const ofPurges = (mark !== 0 ? HAS.mark : 0) | (purged ? HAS.purged : 0);
    body.u8(ofMoves | ofPurges | (bytes !== undefined ? HAS.bytes : 0) | (hot ? HAS.hot : 0));
    body.latin1(end).f64(generation);
    writePeers(replicas);
    if (next) writePeers(next);
    if (former.length > 0) writePeers(former);
    if (mark !== 0) body.f64(mark);
    if (purged) body.f64(purged.time).f64(purged.expiredBy);
    if (bytes !== undefined) body.f64(bytes);
  });
  const head = new Writer().list([...places.keys()], (writer, peer) => writer.bytes(Buffer.from(peer)));
  return Buffer.concat([head.finish(), body.finish()]);
}

/** It checks only the layout. The result is for the map's schema to judge. */
export function readRing(bytes: Buffer): unknown {
  const reader = new Reader(bytes);
  const peers = reader.list(() => reader.bytes().toString());
  const readPeers = (): unknown[] => reader.list(() => peers[reader.u32()]);
  let end = reader.latin1();
  return reader.list(() => {
    const [start, has] = [end, reader.u8()];
    end = reader.latin1();
    const range: Partial<Record<keyof Range, unknown>> = { start, end, generation: reader.f64() };
    range.replicas = readPeers();
    if (has & HAS.next) range.next = readPeers();
    range.former = has & HAS.former ? readPeers() : [];
    range.mark = has & HAS.mark ? reader.f64() : 0;
    if (has & HAS.purged) range.purged = { time: reader.f64(), expiredBy: reader.f64() };
    if (has & HAS.bytes) range.bytes = reader.f64();
    if (has & HAS.hot) range.hot = true;
    return range;
  });
}
