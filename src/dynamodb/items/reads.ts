import { dispatch } from "../../client/session/dispatch.js";
import type { Reading } from "../../client/session/quorum-operations.js";
import type { Session } from "../../client/session/session.js";
import { StrongRead } from "../../client/session/strong-operations.js";
import type { Members } from "../../model/document.js";
import { positionIn } from "../../ring/keys.js";
import { type Projection, project } from "../expressions/projection.js";
import { type DynamoTable, dynamoTableOf } from "../tables/table.js";
import { itemIn } from "../values/items.js";
import { keyOf } from "../values/keys.js";
import { printItem } from "../values/print.js";

export interface Found {
  readonly table: DynamoTable;
  readonly item: Members | undefined;
}

/** Every read is consistent, whatever it asks for. */
export function runRead(session: Session, name: string, key: Members): Promise<Found> {
  return dispatch(session, name, (entry) => {
    const table = dynamoTableOf(entry);
    const position = positionIn(entry, keyOf(table.schema, key));
    return new StrongRead(session, position, (reading) => ({ table, item: itemOf(reading) }));
  });
}

export function itemOf({ contents: [content] }: Reading): Members | undefined {
  return content && itemIn(content.bytes);
}

export function printProjected(item: Members, projection: Projection | undefined): string {
  return printItem(projection ? project(item, projection) : item);
}
