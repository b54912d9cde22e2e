import type { Verdict } from "../protocol/decisions.js";
import type { LaterStep, Resolved } from "../protocol/transactions.js";

/** The steps that a peer asks of an owner, which may be itself. Each is tried once. */
export interface Sends {
  resolve(step: LaterStep): Promise<Resolved>;
  release(step: LaterStep): Promise<Resolved>;
  lookUp(step: LaterStep): Promise<Verdict>;
  abort(step: LaterStep): Promise<Verdict>;
  forget(step: LaterStep): Promise<Verdict>;
}
