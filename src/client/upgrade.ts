import { RingletError } from "../base/errors.js";

/** Rethrows an error. A peer that lacks a call names only its code, which tells a user nothing. */
export function explainOldPeer(error: unknown): never {
  if (!(error instanceof RingletError && error.message.includes("Unknown call"))) throw error;
  throw new RingletError(error.code, "A peer runs an older Ringlet that cannot do this: upgrade every peer first");
}
