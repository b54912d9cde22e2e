// The parameters that CreateTable and UpdateTable share.
import * as v from "valibot";
import {
  type DynamoIndex,
  type DynamoSchema,
  KEY_TYPES,
  MAX_INCLUDED,
  PROJECTION_TYPES,
  VIEW_TYPES,
} from "../../ring/dynamo-schema.js";
import { parseIndexRequest } from "../../ring/index-edits.js";
import { shown, validation } from "../errors.js";
import type { KeySchema } from "../values/keys.js";
import { list, name, oneOf, text, whole } from "../wire/parameters.js";
import { coreRequestOf } from "./table.js";

const units = whole(1, Number.MAX_SAFE_INTEGER);
/** -1 means no limit. */
const ceiling = v.optional(whole(-1, Number.MAX_SAFE_INTEGER));

export const capacityParameters = {
  ProvisionedThroughput: v.optional(v.object({ ReadCapacityUnits: units, WriteCapacityUnits: units })),
  OnDemandThroughput: v.optional(v.object({ MaxReadRequestUnits: ceiling, MaxWriteRequestUnits: ceiling })),
};

export const settingParameters = {
  ...capacityParameters,
  BillingMode: v.optional(oneOf(["PROVISIONED", "PAY_PER_REQUEST"])),
  TableClass: v.optional(oneOf(["STANDARD", "STANDARD_INFREQUENT_ACCESS"])),
  DeletionProtectionEnabled: v.optional(v.boolean()),
  StreamSpecification: v.optional(
    v.object({ StreamEnabled: v.boolean(), StreamViewType: v.optional(oneOf(VIEW_TYPES)) }),
  ),
  SSESpecification: v.optional(
    v.object({
      Enabled: v.optional(v.pipe(v.boolean(), v.value(false, "must be false: encrypt the peers' disks instead"))),
    }),
  ),
};

export const attributeList = list(v.object({ AttributeName: text(1, 255), AttributeType: oneOf(KEY_TYPES) }), 0, 100);
export const keyList = list(v.object({ AttributeName: text(1, 255), KeyType: oneOf(["HASH", "RANGE"]) }), 1, 2);

export const indexDefinition = v.object({
  IndexName: name,
  KeySchema: keyList,
  Projection: v.object({
    ProjectionType: oneOf(PROJECTION_TYPES),
    NonKeyAttributes: v.optional(list(text(1, 255), 1, MAX_INCLUDED)),
  }),
  ...capacityParameters,
});

type Attributes = v.InferOutput<typeof attributeList>;
type Capacities = Pick<DynamoSchema, "provisioned" | "onDemand">;
type CapacityRequest = Pick<v.InferOutput<typeof indexDefinition>, keyof typeof capacityParameters>;

export function keySchemaOf(keys: v.InferOutput<typeof keyList>, attributes: Attributes): KeySchema {
  const [hash, range] = keys.map(({ AttributeName: name, KeyType }, at) => {
    const [definition, another] = attributes.filter(({ AttributeName }) => AttributeName === name);
    if (!definition || another)
      throw validation(`AttributeDefinitions must define the key attribute ${shown(name)} once`);
    if (KeyType !== (at === 0 ? "HASH" : "RANGE"))
      throw validation("KeySchema must be a HASH key, and then any RANGE key");
    return { name, type: definition.AttributeType };
  });
  if (!hash || hash.name === range?.name) throw validation("The HASH and RANGE keys of a KeySchema must differ");
  return range ? { hash, range } : { hash };
}

export function indexOf(
  definition: v.InferOutput<typeof indexDefinition>,
  attributes: Attributes,
  global: boolean,
): DynamoIndex {
  const { ProjectionType: projection, NonKeyAttributes: included = [] } = definition.Projection;
  if ((projection === "INCLUDE") !== included.length > 0) {
    throw validation("NonKeyAttributes must be given just if ProjectionType is INCLUDE");
  }
  const keys = keySchemaOf(definition.KeySchema, attributes);
  const index = { name: definition.IndexName, global, ...keys, projection, included, ...capacitiesOf(definition, {}) };
  // The table's schema is stored first, and must not name an index that the core will refuse.
  parseIndexRequest(coreRequestOf(index));
  return index;
}

/** What the request gives, and otherwise what is held. */
export function capacitiesOf(
  { ProvisionedThroughput: set, OnDemandThroughput: most }: CapacityRequest,
  held: Capacities,
): Capacities {
  const { read = -1, write = -1 } = held.onDemand ?? {};
  return {
    provisioned: set ? { read: set.ReadCapacityUnits, write: set.WriteCapacityUnits } : held.provisioned,
    onDemand: most
      ? { read: most.MaxReadRequestUnits ?? read, write: most.MaxWriteRequestUnits ?? write }
      : held.onDemand,
  };
}

/** What must hold of a whole schema, after any change. */
export function checkSchema(schema: DynamoSchema, isProvisioned: boolean): void {
  for (const part of [schema, ...schema.indexes.filter(({ global }) => global)]) {
    if (isProvisioned === (part.provisioned !== undefined)) continue;
    const what = `ProvisionedThroughput of ${"name" in part ? `the index ${part.name}` : "the table"}`;
    throw validation(isProvisioned ? `BillingMode PROVISIONED needs ${what}` : `PAY_PER_REQUEST takes no ${what}`);
  }
  const repeated = schema.indexes.find(({ name }, at, all) => all.findIndex((other) => other.name === name) < at);
  if (repeated) throw validation(`Duplicate index name: ${repeated.name}`);
  if (schema.indexes.flatMap(({ included }) => included).length > MAX_INCLUDED) {
    throw validation(`A table's indexes have at most ${MAX_INCLUDED} NonKeyAttributes in all`);
  }
}
