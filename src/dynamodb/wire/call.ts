import type * as v from "valibot";
import type { Database } from "../../client/database.js";
import type { Session } from "../../client/session/session.js";
import { parserOf } from "./parameters.js";

/** One request, on the connection of its caller's role. */
export interface Call {
  readonly database: Database;
  readonly session: Session;
  /** The same in each of an SDK's attempts at one call, and in no other. Absent if the caller sends no invocation id. */
  readonly id: string | undefined;
  /** Present if an earlier attempt may have written. See `Attempts`. */
  readonly retrySince?: number | undefined;
}

/** The body of a reply. One with items is built as text, which is several times quicker. */
export type Reply = string | object;

export type Operation = (call: Call, request: unknown) => Reply | Promise<Reply>;

export function operation<Request>(
  schema: v.GenericSchema<unknown, Request>,
  run: (call: Call, request: Request) => Reply | Promise<Reply>,
): Operation {
  const parse = parserOf(schema);
  return (call, request) => run(call, parse(request));
}
