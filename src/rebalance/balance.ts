import { type ClusterMap, isStaying } from "../ring/cluster-map.js";
import { shares } from "../ring/planner.js";

/** The fullest peer's part of the rings, over its part of the weight. Perfect balance is 1. */
export function imbalance(map: ClusterMap): number {
  const held = shares(map);
  const members = map.members.filter((member) => isStaying(member) || held.get(member.id));
  const total = members.reduce((sum, { weight }) => sum + weight, 0);
  return Math.max(...members.map(({ id, weight }) => ((held.get(id) ?? 0) * total) / weight));
}
