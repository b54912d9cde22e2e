// A map travels whole, though most epochs change few of its rings. So each ring is checked and encoded once, and bytes
// that were seen before give the same ring again. What is memoized by a ring then lasts from one epoch to the next.
import { Buffer } from "node:buffer";
import * as v from "valibot";
import { messageOf } from "../base/errors.js";
import { memoized } from "../base/memo.js";
import type { ClusterMap, Range } from "./cluster-map.js";
import { hasFeature } from "./features.js";
import { readRing, writeRing } from "./ring-format.js";

type Ring = readonly Range[];
type RingSchema = v.GenericSchema<unknown, Ring>;

const checked = new WeakSet<Ring>();
/** Checked rings by their bytes, for as long as some map has them. */
const byBytes = new Map<string, WeakRef<Ring>>();
const forgetting = new FinalizationRegistry<string>((key) => byBytes.get(key)?.deref() ?? byBytes.delete(key));

function remember(key: string, ring: Ring): void {
  byBytes.set(key, new WeakRef(ring));
  forgetting.register(ring, key);
}

const bytesOf = memoized((ring: Ring): Buffer => {
  const bytes = writeRing(ring);
  const key = bytes.toString("latin1");
  if (checked.has(ring) && !byBytes.get(key)?.deref()) remember(key, ring);
  return bytes;
});

/** The map as peers send it to each other and store it. `clusterMapSchema` reads it back. */
export function withRingsAsBytes(map: ClusterMap): unknown {
  if (!hasFeature(map, "Rings as bytes")) return map;
  return { ...map, tables: map.tables.map((table) => ({ ...table, ring: bytesOf(table.ring) })) };
}

/** Holds a ring to this schema, whether it comes as ranges or as bytes, unless it has passed before. */
export function checkedOnce(schema: RingSchema): RingSchema {
  return v.pipe(
    v.unknown(),
    v.rawTransform(({ dataset: { value }, addIssue, NEVER }) => {
      if (checked.has(value as Ring)) return value as Ring;
      const bytes = value instanceof Uint8Array ? Buffer.from(value.buffer, value.byteOffset, value.length) : undefined;
      const key = bytes?.toString("latin1");
      const known = key && byBytes.get(key)?.deref();
      if (known) return known;
      try {
        const ring = v.parse(schema, bytes ? readRing(bytes) : value, { abortEarly: true });
        checked.add(ring);
        if (key) remember(key, ring);
        return ring;
      } catch (error) {
        addIssue({ message: messageOf(error) });
        return NEVER;
      }
    }),
  );
}
