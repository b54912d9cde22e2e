import type { Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Runnable } from "./dispatch.js";
import { type Consistency, Read, type Reading } from "./quorum-operations.js";
import type { Session } from "./session.js";
import { StrongRead } from "./strong-operations.js";

/** The read that suits the table. */
export function readOperation<Result>(
  session: Session,
  { options }: Table,
  position: Position,
  consistency: Consistency,
  present: (reading: Reading) => Result,
): Runnable<Result> {
  return options.strong
    ? new StrongRead(session, position, present)
    : new Read(session, position, consistency, present);
}
