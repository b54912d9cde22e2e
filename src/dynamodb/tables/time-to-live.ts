// Each write takes its item's expiry from the attribute. So when the setting changes, the items that are there already
// are touched one by one, and the status is ENABLING or DISABLING until that is done.
import * as v from "valibot";
import { BackgroundTask } from "../../base/background-task.js";
import { sleep } from "../../base/clock.js";
import { hasCode, messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { DYNAMODB_MS } from "../../base/timings.js";
import type { Database } from "../../client/database.js";
import { userTablesOf } from "../../client/descriptions.js";
import { dispatch } from "../../client/session/dispatch.js";
import { StrongCommand } from "../../client/session/strong-operations.js";
import { NEVER } from "../../model/content.js";
import { type Key, keyAt, positionIn } from "../../ring/keys.js";
import { validation } from "../errors.js";
import { itemIn } from "../values/items.js";
import { operation } from "../wire/call.js";
import { tableName, text } from "../wire/parameters.js";
import { oneTable } from "./describe.js";
import { revise } from "./revise.js";
import { type DynamoTable, dynamoTableOf, latestTable } from "./table.js";

const TOUCHES_AT_ONCE = 64;

export const updateTimeToLive = operation(
  v.object({
    TableName: tableName,
    TimeToLiveSpecification: v.object({ Enabled: v.boolean(), AttributeName: text(1, 255) }),
  }),
  async (call, { TableName, TimeToLiveSpecification }) => {
    const { Enabled: enabled, AttributeName: attribute } = TimeToLiveSpecification;
    await revise(call, TableName, ({ schema }) => {
      const { ttl } = schema;
      if (ttl?.enabled && ttl.attribute !== attribute)
        throw validation("TimeToLive is active on a different AttributeName");
      // Mappers that enable it at every start match on these words.
      if (enabled === (ttl?.enabled ?? false))
        throw validation(`TimeToLive is already ${enabled ? "enabled" : "disabled"}`);
      return { dynamodb: { ...schema, ttl: { attribute, enabled, since: schema.revision, settled: false } } };
    });
    sweeps.get(call.database)?.wake();
    return { TimeToLiveSpecification };
  },
);

export const describeTimeToLive = operation(oneTable, async ({ session }, { TableName }) => {
  const { enabled = false, settled = true, attribute } = (await latestTable(session, TableName)).schema.ttl ?? {};
  const TimeToLiveStatus = `${enabled ? "ENABL" : "DISABL"}${settled ? "ED" : "ING"}`;
  return { TimeToLiveDescription: { TimeToLiveStatus, AttributeName: enabled || !settled ? attribute : undefined } };
});

const sweeps = new WeakMap<Database, BackgroundTask>();

/**
 * Every peer and gateway looks now and then, so that a change is finished even if the one that took it has died.
 * Gives a function by which a change made on another connection starts that work at once.
 */
export function settleTimesToLive(admin: Database, log: Log): (other: Database) => void {
  const session = admin.origin;
  const underWay = new Set<string>();
  const work = async (): Promise<void> => {
    if (session.closed) return;
    for (const { name, options } of userTablesOf(await session.latestMap())) {
      if (options.dynamodb?.ttl?.settled !== false || underWay.has(name)) continue;
      underWay.add(name);
      settle(admin, name)
        .catch((error: unknown) => log.warn({}, `Could not apply the time to live of ${name}: ${messageOf(error)}`))
        .finally(() => underWay.delete(name));
    }
    task.wake(DYNAMODB_MS.lookForTtl);
  };
  const task: BackgroundTask = new BackgroundTask({ clock: session.clock, log }, "apply a time to live", work);
  sweeps.set(admin, task);
  task.wake(DYNAMODB_MS.lookForTtl);
  return (other) => void sweeps.set(other, task);
}

async function settle(database: Database, name: string): Promise<void> {
  const session = database.origin;
  const lock = await database.lock(`dynamodb-ttl/${name}`, { wait: false }).catch((error: unknown) => {
    if (!hasCode(error, "condition-failed")) throw error;
  });
  if (!lock) return;
  try {
    for (let table = await latestTable(session, name); table.schema.ttl?.settled === false; ) {
      const { ttl } = table.schema;
      // Other peers and gateways may write by the old setting until they hear of the new one.
      await sleep(session.clock, DYNAMODB_MS.beforeTtlSweep);
      await touchAll(database, table, lock.signal);
      table = await revise({ database, session, id: undefined }, name, ({ schema }) => ({
        dynamodb:
          schema.ttl?.since === ttl.since && schema.id === table.schema.id
            ? { ...schema, ttl: { ...ttl, settled: true } }
            : schema,
      }));
    }
  } finally {
    await lock.release();
  }
}

async function touchAll(
  database: Database,
  { name, schema: { ttl } }: DynamoTable,
  signal: AbortSignal,
): Promise<void> {
  const session = database.origin;
  const touch = (key: Key): Promise<void> =>
    dispatch(session, name, (entry) => {
      const intent = { change: { kind: "touch" }, ttlMs: 0, rules: dynamoTableOf(entry).rules } as const;
      return new StrongCommand(session, positionIn(entry, key), intent, () => {});
    });
  const keys = database
    .table(name)
    .scan({ signal })
    .presented(({ position, reading: { contents } }, entry): Key | undefined => {
      const isDue = contents.some(
        ({ expiresAt, bytes }) => expiresAt !== NEVER || (ttl?.enabled && itemIn(bytes).has(ttl.attribute)),
      );
      const { key, sort } = keyAt(entry, position);
      return isDue ? (sort === undefined ? key : [key, sort]) : undefined;
    });
  const due: Key[] = [];
  for await (const key of keys) {
    if (key !== undefined && due.push(key) === TOUCHES_AT_ONCE) await Promise.all(due.splice(0).map(touch));
  }
  await Promise.all(due.map(touch));
}
