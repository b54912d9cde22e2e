import type { Buffer } from "node:buffer";
import type { Clock } from "../base/clock.js";
import { silentLog } from "../base/log.js";
import { systemRandom } from "../base/random.js";
import { sum } from "../base/sum.js";
import { Catalog } from "./catalog.js";
import type { Files } from "./files.js";
import type { Loss } from "./losses.js";
import { readThrough } from "./read-through.js";
import { Recovery } from "./recovery.js";
import { States } from "./states.js";
import { DEFAULT_LIMITS } from "./store-limits.js";
import { type Finding, Tree } from "./tree.js";
import { usageOf } from "./usage.js";

/** What a store would find in these files. */
export interface Inspection {
  readonly bytes: number;
  readonly findings: { readonly latest: readonly Finding[]; readonly count: number };
  readonly lost: readonly Loss[];
  readonly stateLoss: string | undefined;
  readState(name: string): Buffer | undefined;
}

/** Checks every file of a store that is not open, and writes nothing. */
export async function inspect(
  files: Files,
  clock: Clock,
  onProgress?: (bytes: number, totalBytes: number) => void,
): Promise<Inspection> {
  const tree = new Tree(files, clock, silentLog, DEFAULT_LIMITS);
  const catalog = new Catalog(files, tree, systemRandom, silentLog, DEFAULT_LIMITS.blockBytes);
  const states = new States(catalog);
  await new Recovery(tree, catalog, states, silentLog).read();
  const totalBytes = usageOf(tree).bytes;
  let bytes = sum([...tree.journals.values()]);
  const count = async (read: number): Promise<void> => {
    bytes += read;
    onProgress?.(bytes, totalBytes);
  };
  for (const file of tree.version.files) await readThrough(files, file, DEFAULT_LIMITS.sliceBytes, count);
  return {
    bytes,
    findings: { latest: tree.findings, count: tree.findingCount },
    lost: tree.losses.spans,
    stateLoss: catalog.stateLoss,
    readState: (name) => states.values.get(name),
  };
}
