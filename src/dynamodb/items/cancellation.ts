import type { Session } from "../../client/session/session.js";
import { DynamoError } from "../errors.js";
import { byCurrentMap, knownTable } from "../tables/table.js";
import { keyOf, keyOfItem } from "../values/keys.js";
import type { Write } from "./writes.js";

const CODES: Readonly<Record<string, string>> = {
  ConditionalCheckFailedException: "ConditionalCheckFailed",
  TransactionConflictException: "TransactionConflict",
};

/** `faults` has a place for each action of the transaction. */
export function cancelled(faults: readonly (DynamoError | undefined)[]): DynamoError {
  const CancellationReasons = faults.map((fault) =>
    fault
      ? { Code: CODES[fault.type] ?? "ValidationError", Message: fault.message, ...fault.fields }
      : { Code: "None" },
  );
  // Libraries from before `CancellationReasons` parse the codes out of exactly this sentence.
  const codes = CancellationReasons.map(({ Code }) => Code).join(", ");
  const message = `Transaction cancelled, please refer cancellation reasons for specific reasons [${codes}]`;
  return new DynamoError("TransactionCanceledException", message, { CancellationReasons });
}

type Action = Pick<Write, "tableName" | "attributes"> & Partial<Pick<Write, "kind">>;

/** A key that does not suit its table is the fault of one action, and is reported as such. */
export function checkKeys(session: Session, actions: readonly Action[]): Promise<void> {
  const faultOf = async ({ tableName, attributes, kind }: Action): Promise<DynamoError | undefined> => {
    const { schema } = await knownTable(session, tableName);
    try {
      return void (kind === "put" ? keyOfItem : keyOf)(schema, attributes);
    } catch (error) {
      if (error instanceof DynamoError) return error;
      throw error;
    }
  };
  return byCurrentMap(session, async () => {
    const faults = await Promise.all(actions.map(faultOf));
    if (faults.some(Boolean)) throw cancelled(faults);
  });
}
