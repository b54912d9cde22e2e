import type { Position } from "../ring/position.js";
import type { Loss } from "./losses.js";
import type { FileInfo } from "./sorted-file.js";

export const MANIFEST = "manifest";

/** The file of Merkle leaves that describes what the sorted files hold. */
export interface DigestsFile {
  readonly number: number;
  readonly crc: number;
}

/** Says which files make up the store. It is JSON in a mirrored file, so one rename switches to a new set of files. */
export interface Manifest {
  readonly files: readonly FileInfo[];
  /** Each ends where the next starts, and names its files newest first. */
  readonly partitions: readonly { readonly start: Position; readonly files: readonly number[] }[];
  /** Absent before the first flush. */
  readonly digests?: DigestsFile | undefined;
  /** The journal files that are not flushed, each with a length that it has reached. A later one may exist too. */
  readonly journals: readonly (readonly [file: number, length: number])[];
  /** The names of the states that have been written, so that a missing one is not taken for one that never was. */
  readonly states: readonly string[];
  readonly lost: readonly Loss[];
  /** Why the states cannot be trusted, until the peer has made up for that. */
  readonly stateLoss?: string | undefined;
}

export const EMPTY_MANIFEST: Manifest = {
  files: [],
  partitions: [{ start: "", files: [] }],
  journals: [[1, 0]],
  states: [],
  lost: [],
};
