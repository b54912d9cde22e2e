import { hash } from "node:crypto";
import * as v from "valibot";
import { hasCode } from "../../base/errors.js";
import { ShardReader } from "../../client/changes/shards.js";
import type { Session } from "../../client/session/session.js";
import type { Content } from "../../model/content.js";
import type { Members } from "../../model/document.js";
import type { LogEntry } from "../../model/log-entry.js";
import { keyAt } from "../../ring/keys.js";
import { DynamoError, validation } from "../errors.js";
import { REGION } from "../tables/description.js";
import type { Stream } from "../tables/stream-setting.js";
import { itemIn, itemSize } from "../values/items.js";
import { attributesAt } from "../values/keys.js";
import { printItem } from "../values/print.js";
import { operation } from "../wire/call.js";
import { oneOf, text, whole } from "../wire/parameters.js";
import { jsonOf } from "../wire/replies.js";
import { findStream, iteratorOf, noStream, offsetIn, placeOf, sequenceNumberOf, shardIn } from "./names.js";

const MAX_RECORDS = 1000;
const MAX_READ_BYTES = 1024 * 1024;
/** How much is read for each record that is asked for. A reply may have fewer than its limit. */
const BYTES_A_RECORD = 4096;
/** Consumers tell an expiry from a delete by exactly this. */
const EXPIRY = { PrincipalId: "dynamodb.amazonaws.com", Type: "Service" };

export const getShardIterator = operation(
  v.object({
    StreamArn: text(37, 1024),
    ShardId: text(28, 65),
    ShardIteratorType: oneOf(["TRIM_HORIZON", "LATEST", "AT_SEQUENCE_NUMBER", "AFTER_SEQUENCE_NUMBER"]),
    SequenceNumber: v.optional(text(21, 40)),
  }),
  async ({ session }, { StreamArn, ShardId, ShardIteratorType: type, SequenceNumber }) => {
    if (type.endsWith("SEQUENCE_NUMBER") !== (SequenceNumber !== undefined)) {
      throw validation("SequenceNumber must be given just if ShardIteratorType is AT_ or AFTER_SEQUENCE_NUMBER");
    }
    const stream = await findStream(session, StreamArn);
    const shard = shardIn(stream, ShardId);
    const reader = new ShardReader(session, stream.log, shard);
    const find = async (): Promise<number> => {
      if (SequenceNumber === undefined) return (await reader.bounds()).end;
      const offset = offsetIn(SequenceNumber, shard);
      const [entry] = await reader.read(offset, 1);
      return entry && type === "AFTER_SEQUENCE_NUMBER" ? entry.next : offset;
    };
    const offset = type === "TRIM_HORIZON" ? "oldest" : await whileItLasts(session, stream, find());
    return { ShardIterator: iteratorOf(stream, shard, offset) };
  },
);

export const getRecords = operation(
  v.object({ ShardIterator: text(1, 2048), Limit: v.optional(whole(1, MAX_RECORDS), MAX_RECORDS) }),
  async ({ session }, { ShardIterator, Limit: limit }) => {
    const { stream, shard, offset } = await placeOf(session, ShardIterator);
    const reader = new ShardReader(session, stream.log, shard);
    let next = offset === "oldest" ? (await whileItLasts(session, stream, reader.bounds())).start : offset;
    const entries = await whileItLasts(
      session,
      stream,
      reader.read(next, Math.min(limit * BYTES_A_RECORD, MAX_READ_BYTES)),
    );
    const records: string[] = [];
    for (const entry of entries) {
      if (records.length === limit) break;
      // DynamoDB has no record of a write that left its item as it was.
      if (entry.content.kind !== entry.previous.kind || !entry.content.bytes.equals(entry.previous.bytes)) {
        records.push(recordOf(stream, shard, entry));
      }
      next = entry.next;
    }
    return jsonOf(`"Records":[${records}]`, { NextShardIterator: iteratorOf(stream, shard, next) });
  },
);

/** The core has one code for a log that has ended and for an offset that has been trimmed. */
export function whileItLasts<Result>(session: Session, { log }: Stream, reading: Promise<Result>): Promise<Result> {
  return reading.catch((error: unknown) => {
    if (!hasCode(error, "expired")) throw error;
    if (!session.map.tables.some(({ id }) => id === log.id)) throw noStream();
    const message = `That place in the shard is gone: the stream keeps records for ${log.table.options.changes}`;
    throw new DynamoError("TrimmedDataAccessException", message);
  });
}

function recordOf({ table, log, view }: Stream, shard: number, entry: LogEntry): string {
  const { type, content, previous } = entry;
  const imageOf = ({ kind, bytes }: Content, isShown: boolean): Members | undefined =>
    isShown && kind !== "tombstone" ? itemIn(bytes) : undefined;
  const parts = Object.entries({
    Keys: attributesAt(table.schema, keyAt(table.entry, entry.position)),
    NewImage: imageOf(content, view.includes("NEW")),
    OldImage: imageOf(previous, view.includes("OLD")),
  }).filter((part): part is [string, Members] => part[1] !== undefined);
  const SequenceNumber = sequenceNumberOf(shard, entry.offset);
  const change = jsonOf(parts.map(([name, item]) => `"${name}":${printItem(item)}`).join(), {
    ApproximateCreationDateTime: Math.floor(entry.time / 1000),
    SequenceNumber,
    SizeBytes: parts.reduce((sum, [, item]) => sum + itemSize(item), 0),
    StreamViewType: view,
  });
  return jsonOf(`"dynamodb":${change}`, {
    eventID: hash("sha256", `${table.schema.id} ${log.id} ${SequenceNumber}`).slice(0, 32),
    eventName: type !== "put" ? "REMOVE" : previous.kind === "tombstone" ? "INSERT" : "MODIFY",
    eventVersion: "1.1",
    eventSource: "aws:dynamodb",
    awsRegion: REGION,
    userIdentity: type === "expire" ? EXPIRY : undefined,
  });
}
