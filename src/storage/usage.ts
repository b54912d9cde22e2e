import { sum } from "../base/sum.js";
import type { Tree } from "./tree.js";

/** Of the sorted files and journals that are in use. */
export interface Usage {
  readonly files: number;
  readonly bytes: number;
  /** The most files in any one partition, all of which a lookup may have to ask. */
  readonly depth: number;
}

export function usageOf({ version, journals }: Tree): Usage {
  const sizes = [...[...version.files].map(({ info }) => info.blockBytes + info.indexBytes), ...journals.values()];
  return { files: sizes.length, bytes: sum(sizes), depth: version.depth };
}
