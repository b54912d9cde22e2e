import { describeLost } from "../protocol/damage.js";
import type { Report } from "../protocol/status.js";

/** Why a peer's damage rules out `healthy`. */
export function damageProblems(address: string, { damage }: Pick<Report, "damage">): string[] {
  const problems: string[] = [];
  if (damage?.noVote) problems.push(`${address} casts no vote, as it cannot tell what it promised: ${damage.noVote}`);
  if (damage?.lost.length) problems.push(`${address} has lost its copy of ${describeLost(damage.lost)}`);
  return problems;
}

/** Damage that is mended is no problem any more, but the disk that did it may be. */
export function damageNotices(address: string, { damage }: Pick<Report, "damage">): string[] {
  const latest = damage?.files.at(-1);
  if (!damage || !latest) return [];
  const { fileCount } = damage;
  const found = `${address} has found ${fileCount} damaged ${fileCount === 1 ? "file" : "files"} since it started`;
  return [`${found}: check its disk. ${fileCount > 1 ? "The latest: " : ""}${latest.path} ${latest.problem}`];
}
