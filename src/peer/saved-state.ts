import * as v from "valibot";
import { invalid, messageOf } from "../base/errors.js";
import { withRingsAsBytes } from "../ring/known-rings.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import type { Store } from "../storage/store.js";
import { pack, unpack } from "../transport/call.js";
import { type JournalPoint, journalPointSchema } from "../transport/handlers.js";

/** One of the small values that a peer keeps beside its items. */
interface Saved<T> {
  read(store: Pick<Store, "readState">): T | undefined;
  write(store: Store, value: T): Promise<void>;
}

function saved<T>(name: string, schema: v.GenericSchema<unknown, T>, formOf = (value: T): unknown => value): Saved<T> {
  return {
    read(store) {
      const bytes = store.readState(name);
      try {
        return bytes && unpack(schema, bytes);
      } catch (error) {
        throw invalid(`The data directory's ${name} is damaged: ${messageOf(error)}`);
      }
    },
    write: (store, value) => store.writeState(name, Buffer.from(pack(formOf(value)))),
  };
}

/** `joining` is saved before a join begins, so that a restart after a failed one cannot found a cluster. */
export const savedIdentity = saved("identity", v.object({ id: v.string(), joining: v.boolean() }));
export const savedMap = saved("map", clusterMapSchema, withRingsAsBytes);
/** Where each member, this peer included, was last seen. */
export const savedAddresses = saved("addresses", v.array(v.tuple([v.string(), v.string()])));
/** One run of this peer, with the end of its journal. */
export type Boot = JournalPoint;
export const savedBoots = saved(
  "boots",
  v.object({ peer: v.string(), earlier: v.array(journalPointSchema), current: v.omit(journalPointSchema, ["end"]) }),
);
/** How far each other member's journal was last seen to reach. */
export const savedSightings = saved("sightings", v.array(v.tuple([v.string(), journalPointSchema])));
export const ACCEPTOR_STATE = "acceptor";
