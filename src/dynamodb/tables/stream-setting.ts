import type { DynamoSchema } from "../../ring/dynamo-schema.js";
import { validation } from "../errors.js";

interface Specification {
  readonly StreamEnabled: boolean;
  readonly StreamViewType?: DynamoSchema["view"];
}

/** The view type that a table has after a request, which had `view` before. */
export function streamChange(
  specification: Specification | undefined,
  view: DynamoSchema["view"],
): Pick<DynamoSchema, "view"> {
  if (specification?.StreamEnabled)
    throw validation("Ringlet does not have DynamoDB Streams: leave out StreamSpecification");
  return { view };
}
