// How DynamoDB Streams names a log, its shards and their offsets.
import type { Session } from "../../client/session/session.js";
import { DynamoError, validation } from "../errors.js";
import { streamArnOf } from "../tables/description.js";
import { type Stream, streamOf } from "../tables/stream-setting.js";
import { byCurrentMap, knownTable } from "../tables/table.js";
import { NOT_FOUND } from "../wire/replies.js";

const STREAM_ARN = /^arn:[^:]+:dynamodb:[^:]*:[^:]*:table\/([\w.-]{3,255})\/stream\/([^/|]+)$/;
const ITERATOR = /^([^|]+)\|(shardId-[\d-]+)\|(\d{1,15}|oldest)$/;

/** `oldest` is whatever is oldest when the iterator is used, so that trimming cannot overtake it. */
export type Offset = number | "oldest";

export function findStream(session: Session, arn: string): Promise<Stream> {
  const [, name, label] = STREAM_ARN.exec(arn) ?? [];
  if (name === undefined) throw validation("StreamArn must be the ARN of a stream, as DescribeTable gives it");
  return byCurrentMap(session, async () => {
    const table = await knownTable(session, name);
    const stream = streamOf(session.map, table);
    if (stream && stream.label === label) return stream;
    throw noStream();
  });
}

export function noStream(): DynamoError {
  return new DynamoError("ResourceNotFoundException", `${NOT_FOUND}: the stream has ended, or never was`);
}

export function shardIdsOf({ log }: Stream): string[] {
  return Array.from({ length: log.shards }, (_, shard) => `shardId-${padded(log.id, 20)}-${padded(shard, 8)}`);
}

export function shardIn(stream: Stream, id: string): number {
  const shard = shardIdsOf(stream).indexOf(id);
  if (shard < 0) throw new DynamoError("ResourceNotFoundException", `${NOT_FOUND}: the stream has no such ShardId`);
  return shard;
}

/** All have 21 digits, so they are in order as text and as numbers. */
export function sequenceNumberOf(shard: number, offset: number): string {
  return `1${padded(offset, 18)}${padded(shard, 2)}`;
}

export function offsetIn(sequenceNumber: string, shard: number): number {
  const offset = Number(sequenceNumber.slice(1, -2));
  if (Number.isSafeInteger(offset) && offset >= 0 && sequenceNumberOf(shard, offset) === sequenceNumber) return offset;
  throw validation("SequenceNumber is not one of this shard's");
}

/** It names no peer and holds no state, so any peer or gateway can go on from it. */
export function iteratorOf(stream: Stream, shard: number, offset: Offset): string {
  return `${streamArnOf(stream)}|${shardIdsOf(stream)[shard]}|${offset}`;
}

export async function placeOf(
  session: Session,
  iterator: string,
): Promise<{ stream: Stream; shard: number; offset: Offset }> {
  const [, arn, id = "", offset] = ITERATOR.exec(iterator) ?? [];
  if (arn === undefined) throw validation("ShardIterator must be one that GetShardIterator or GetRecords gave");
  const stream = await findStream(session, arn);
  return { stream, shard: shardIn(stream, id), offset: offset === "oldest" ? offset : Number(offset) };
}

function padded(number: number, digits: number): string {
  return String(number).padStart(digits, "0");
}
