import { RingletError } from "../../base/errors.js";

/** Format 1 cannot say which keys a bad file held, so a peer that went on would answer with too little. */
export function damaged(path: string, problem: string, cause?: unknown): RingletError {
  return new RingletError(
    "unavailable",
    `${path} ${problem}, so this peer's data cannot be migrated, and is left as it was. Put back a sound copy, or move ` +
      "the data directory aside and start a new peer with --replace: the other replicas will refill it",
    { cause },
  );
}
