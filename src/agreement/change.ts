import * as v from "valibot";
import { invalid, RingletError } from "../base/errors.js";
import { type ClusterMap, votersOf } from "../ring/cluster-map.js";
import { clusterMapSchema } from "../ring/map-schema.js";

/** Older change ids drop off the map. */
export const MAX_LISTED_CHANGES = 64;

/**
 * Given the latest map, returns the content of the next, or `undefined` for nothing to do, or throws a `RingletError`
 * to refuse. It must be pure, as it runs again on each map that gets in ahead of it.
 */
export type Edit = (map: ClusterMap) => ClusterMap | undefined;

/** The map that a change would make of `base`, or else why there is none. */
export function draft(base: ClusterMap, edit: Edit, id: string): ClusterMap | RingletError | undefined {
  let content: ClusterMap | undefined;
  try {
    content = edit(base);
  } catch (error) {
    if (error instanceof RingletError) return error;
    throw error;
  }
  if (!content) return undefined;
  const changes = [...base.changes, id].slice(-MAX_LISTED_CHANGES);
  // A map that does not parse, or has no voters, could never be followed by another once it was chosen.
  const parsed = v.safeParse(clusterMapSchema, { ...content, cluster: base.cluster, epoch: base.epoch + 1, changes });
  if (!parsed.success) return invalid(`The change makes a bad map: ${v.summarize(parsed.issues)}`);
  if (votersOf(parsed.output).length === 0) return invalid("The change leaves no voting peer");
  return parsed.output;
}

/** What became of a change proposed for `epoch`, by a map of that epoch or later. Each epoch lists one id. */
export function fateOf(id: string, epoch: number, map: ClusterMap): "won" | "lost" | "forgotten" {
  if (map.changes.includes(id)) return "won";
  return map.epoch - epoch < map.changes.length ? "lost" : "forgotten";
}
