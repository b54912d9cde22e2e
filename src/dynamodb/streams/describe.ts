import * as v from "valibot";
import { ShardReader } from "../../client/changes/shards.js";
import { userTablesOf } from "../../client/descriptions.js";
import { describeKeys, streamArnOf } from "../tables/description.js";
import { streamOf } from "../tables/stream-setting.js";
import { dynamoTableOf, latestTable } from "../tables/table.js";
import { operation } from "../wire/call.js";
import { tableName, text, whole } from "../wire/parameters.js";
import { findStream, sequenceNumberOf, shardIdsOf } from "./names.js";
import { whileItLasts } from "./records.js";

const MAX_LISTED = 100;
const Limit = v.optional(whole(1, MAX_LISTED), MAX_LISTED);

export const listStreams = operation(
  v.object({ TableName: v.optional(tableName), ExclusiveStartStreamArn: v.optional(text(37, 1024)), Limit }),
  async ({ session }, { TableName, ExclusiveStartStreamArn: after = "", Limit: limit }) => {
    const tables =
      TableName === undefined
        ? userTablesOf(await session.latestMap()).flatMap((entry) =>
            entry.options.dynamodb ? dynamoTableOf(entry) : [],
          )
        : [await latestTable(session, TableName)];
    const streams = tables
      .flatMap((table) => streamOf(session.map, table) ?? [])
      .map((stream) => ({ StreamArn: streamArnOf(stream), TableName: stream.table.name, StreamLabel: stream.label }))
      .filter(({ StreamArn }) => StreamArn > after)
      .sort((a, b) => (a.StreamArn < b.StreamArn ? -1 : 1));
    const last = streams.length > limit ? streams[limit - 1] : undefined;
    return { Streams: streams.slice(0, limit), LastEvaluatedStreamArn: last?.StreamArn };
  },
);

export const describeStream = operation(
  v.object({
    StreamArn: text(37, 1024),
    ExclusiveStartShardId: v.optional(text(28, 65)),
    ShardFilter: v.optional(v.object({})),
    Limit,
  }),
  async ({ session }, { StreamArn, ExclusiveStartShardId: after = "", ShardFilter, Limit: limit }) => {
    const stream = await findStream(session, StreamArn);
    // A filter asks for a shard's children, and these shards never end.
    const left = ShardFilter ? [] : [...shardIdsOf(stream).entries()].filter(([, id]) => id > after);
    const describeShard = async ([shard, ShardId]: [number, string]): Promise<object> => {
      const { start } = await whileItLasts(session, stream, new ShardReader(session, stream.log, shard).bounds());
      return { ShardId, SequenceNumberRange: { StartingSequenceNumber: sequenceNumberOf(shard, start) } };
    };
    const StreamDescription = {
      StreamArn: streamArnOf(stream),
      StreamLabel: stream.label,
      StreamStatus: "ENABLED",
      StreamViewType: stream.view,
      CreationRequestDateTime: Date.parse(stream.label) / 1000,
      TableName: stream.table.name,
      KeySchema: describeKeys(stream.table.schema),
      Shards: await Promise.all(left.slice(0, limit).map(describeShard)),
      LastEvaluatedShardId: left.length > limit ? left[limit - 1]?.[1] : undefined,
    };
    return { StreamDescription };
  },
);
