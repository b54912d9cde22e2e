// A peer that does not know a feature would misread or undo it. So each release can run features up to some level, the
// map holds a level that every member can run, and a feature is used only once the map has reached it.
import { invalid, RingletError } from "../base/errors.js";

/** That of release 0.1.0, which states no level and drops the field from every map that it handles. */
export const FIRST_LEVEL = 1;
export const LATEST_LEVEL = 2;

export const LONG_KEYS = "A key of over 1,024 bytes or a sort key of over 512";
export const COMMANDS = "A patch, a condition on fields, a bounded increment, initialTtl, touch or a lock";
export const COMPOUND_INDEXES = "An index with fields";
export const WRITE_BATCHES = "A batch of writes to a replica";
export const WALKS = "A find with reverse or in";
export const STANDBYS = "Delivery of an index's entries by one replica";
export const TRANSACTIONS = "A transaction";
export const PROTECTION = "A protected table";
export const DYNAMODB = "The DynamoDB API";
export const CHANGES = "A log of changes";
export const WATCHING = "A watch";

/** The level that each feature needs, under the name that a refusal gives it. */
const FEATURES = {
  [LONG_KEYS]: 2,
  [COMPOUND_INDEXES]: 2,
  [WRITE_BATCHES]: 2,
  [WALKS]: 2,
  [STANDBYS]: 2,
  [COMMANDS]: 2,
  [PROTECTION]: 2,
  [DYNAMODB]: 2,
  [CHANGES]: 2,
  [WATCHING]: 2,
  [TRANSACTIONS]: 2,
  "A restore": 2,
  "A backup of one moment": 2,
  "Storing a key's conflicts": 2,
  "Placement by host": 2,
  "Rings as bytes": 2,
  "Pooling the survivors' copies": 2,
  "Noticing a directory that was put back": 2,
} as const;

export type Feature = keyof typeof FEATURES;

/** A map, a status, or what a peer says of itself. */
interface Levelled {
  readonly level?: number | undefined;
}

/** A member with no level has not been heard from. */
type Members = readonly (Levelled & { readonly address: string; readonly state: string })[];

export function levelOf({ level = FIRST_LEVEL }: Levelled): number {
  return level;
}

export function hasFeature(cluster: Levelled, feature: Feature): boolean {
  return levelOf(cluster) >= FEATURES[feature];
}

/** The addresses of the members that keep the cluster below this level. */
export function holdingBack(members: Members, level: number): string[] {
  return members
    .filter((member) => member.state !== "removed" && levelOf(member) < level)
    .map(({ address }) => address);
}

export function checkFeature(cluster: Levelled, feature: Feature, members: Members): void {
  if (hasFeature(cluster, feature)) return;
  const need = `${feature} needs feature level ${FEATURES[feature]}, and the cluster is at ${levelOf(cluster)}`;
  const behind = holdingBack(members, FEATURES[feature]);
  if (behind.length > 0) throw invalid(`${need}: first upgrade and start ${behind.join(", ")}`);
  throw new RingletError(
    "unavailable",
    `${need}. It rises once every peer is upgraded and a majority can agree: try again`,
  );
}
