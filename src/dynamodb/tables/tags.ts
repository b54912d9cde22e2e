import * as v from "valibot";
import { type DynamoSchema, MAX_TAGS } from "../../ring/dynamo-schema.js";
import { DynamoError, validation } from "../errors.js";
import { type Call, operation } from "../wire/call.js";
import { list, tableNameIn, text } from "../wire/parameters.js";
import { toDynamoError } from "../wire/replies.js";
import { revise } from "./revise.js";
import { latestTable } from "./table.js";

type Tags = DynamoSchema["tags"];

export const tagList = list(v.object({ Key: text(1, 128), Value: text(0, 256) }), 0, MAX_TAGS);

const ResourceArn = v.pipe(
  v.string(),
  v.transform((arn) => tableNameIn(arn) ?? ""),
  v.nonEmpty("must be the ARN of a table, as DescribeTable gives it"),
);

export const tagResource = operation(v.object({ ResourceArn, Tags: tagList }), (call, request) =>
  retag(call, request.ResourceArn, (tags) => withTags(tags, request.Tags)),
);

export const untagResource = operation(
  v.object({ ResourceArn, TagKeys: list(text(1, 128), 0, MAX_TAGS) }),
  (call, request) =>
    retag(call, request.ResourceArn, (tags) => tags.filter(({ key }) => !request.TagKeys.includes(key))),
);

export const listTagsOfResource = operation(v.object({ ResourceArn }), async ({ session }, { ResourceArn: name }) => {
  const { schema } = await latestTable(session, name).catch((error: unknown) => {
    if (toDynamoError(error).type !== "ResourceNotFoundException") throw error;
    // DynamoDB has this type for it.
    throw new DynamoError("AccessDeniedException", "ResourceArn names no table of this cluster");
  });
  return { Tags: schema.tags.map(({ key, value }) => ({ Key: key, Value: value })) };
});

export function withTags(held: Tags, added: v.InferOutput<typeof tagList>): Tags {
  const tags = new Map(held.map(({ key, value }) => [key, value]));
  for (const { Key, Value } of added) tags.set(Key, Value);
  if (tags.size > MAX_TAGS) throw validation(`A table has at most ${MAX_TAGS} Tags`);
  return Array.from(tags, ([key, value]) => ({ key, value }));
}

async function retag(call: Call, name: string, edit: (tags: Tags) => Tags): Promise<object> {
  await revise(call, name, ({ schema }) => ({ dynamodb: { ...schema, tags: edit(schema.tags) } }));
  return {};
}
