import { dispatch } from "../../client/session/dispatch.js";
import type { Reading } from "../../client/session/quorum-operations.js";
import type { Session } from "../../client/session/session.js";
import { StrongRead } from "../../client/session/strong-operations.js";
import type { Members } from "../../model/document.js";
import { positionIn } from "../../ring/keys.js";
import { type Projection, project } from "../expressions/projection.js";
import { type DynamoTable, dynamoTableOf } from "../tables/table.js";
import { itemIn, itemSize } from "../values/items.js";
import { keyOf } from "../values/keys.js";
import { printItem } from "../values/print.js";
import { type Transcoded, transcode } from "../values/transcode.js";

export interface Found {
  readonly table: DynamoTable;
  /** The JSON is of the projection, and the size is of the whole item. */
  readonly item: Transcoded | undefined;
}

/** Every read is consistent, whatever it asks for. */
export function runRead(
  session: Session,
  name: string,
  key: Members,
  projection: Projection | undefined,
): Promise<Found> {
  return dispatch(session, name, (entry) => {
    const table = dynamoTableOf(entry);
    const position = positionIn(entry, keyOf(table.schema, key));
    return new StrongRead(session, position, (reading) => ({ table, item: shownOf(reading, projection) }), false);
  });
}

export function itemOf({ contents: [content] }: Reading): Members | undefined {
  return content && itemIn(content.bytes);
}

export function shownOf({ contents: [content] }: Reading, projection: Projection | undefined): Transcoded | undefined {
  if (!content) return undefined;
  const whole = projection ? undefined : transcode(content.bytes);
  if (whole) return whole;
  const item = itemIn(content.bytes);
  return { json: printItem(projection ? project(item, projection) : item), size: itemSize(item) };
}
