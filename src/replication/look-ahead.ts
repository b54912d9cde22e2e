import type { Parts } from "../forwarding/parts.js";
import { getCall, putCall } from "../protocol/items.js";
import { replicaReadCall, replicaWriteCall } from "../protocol/replicas.js";
import { bodiesIn } from "../transport/frames.js";

/** The bodies of these calls begin with a position. */
const CODES = [replicaWriteCall, replicaReadCall, putCall, getCall].map(({ code }) => code);
const FEWEST = 8;
/** More would leave the processor's cache before their turn came. */
const MOST = 512;

/** Tells the store of a frame's keys all at once. Looked up one by one, each would wait on memory by itself. */
export function lookAhead({ handlers, store }: Parts): void {
  handlers.preview = (frame) => {
    const fields = bodiesIn(frame, CODES, MOST);
    if (fields.length >= FEWEST) store.prefetchIn(frame, fields);
  };
}
