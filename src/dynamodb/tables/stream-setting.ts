// A table's stream is its log of changes. The schema adds only what each record shows.
import { type ChangeLog, logOf } from "../../ring/change-logs.js";
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { DynamoSchema } from "../../ring/dynamo-schema.js";
import type { TableRequest } from "../../ring/table-request.js";
import { validation } from "../errors.js";
import type { DynamoTable } from "./table.js";

type View = NonNullable<DynamoSchema["stream"]>["view"];

export interface Stream {
  readonly table: DynamoTable;
  readonly log: ChangeLog;
  readonly view: View;
  /** A time, as DynamoDB's labels are. */
  readonly label: string;
}

export function streamOf(map: ClusterMap, table: DynamoTable): Stream | undefined {
  const log = logOf(map, table.entry);
  // Ringlet's own `changes` can be switched on too.
  const { view = "NEW_AND_OLD_IMAGES", since = table.schema.createdAt } = table.schema.stream ?? {};
  // A restore or a recovery begins a new log, whose label must differ or its consumers would not notice.
  return log && { table, log, view, label: new Date(since + log.id).toISOString() };
}

/** What a table has after a request. There is no `table` while it is being created. */
export function streamChange(
  specification: { readonly StreamEnabled: boolean; readonly StreamViewType?: View | undefined } | undefined,
  table: DynamoTable | undefined,
  now: number,
): Pick<DynamoSchema, "stream"> & Pick<TableRequest, "changes"> {
  if (!specification) return { stream: table?.schema.stream };
  const { StreamEnabled: isWanted, StreamViewType: view } = specification;
  if (table && isWanted === (table.entry.options.changes !== undefined)) {
    throw validation(isWanted ? "Table already has an enabled stream" : "The table has no stream to disable");
  }
  if (!isWanted) return { changes: false };
  if (!view) throw validation("StreamSpecification needs a StreamViewType when StreamEnabled is true");
  return { changes: "24h", stream: { view, since: Math.floor(now) } };
}
