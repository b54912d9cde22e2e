import type * as v from "valibot";
import type { ClusterMap } from "../ring/cluster-map.js";
import { withRingsAsBytes } from "../ring/known-rings.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import { type Codec, pack, packed } from "../transport/call.js";

/** As `packed`, for a message that goes out in another form, which the schema also reads. */
export function packedAs<T>(schema: v.GenericSchema<unknown, T>, formOf: (value: T) => unknown): Codec<T> {
  return { ...packed(schema), write: (writer, value) => writer.rest(pack(formOf(value))) };
}

/** Only between members. A client may be of release 0.1.0 at any feature level. */
export const mapCodec: Codec<ClusterMap> = packedAs(clusterMapSchema, withRingsAsBytes);
