import type { Random } from "../../../base/random.js";
import type { Action } from "../history.js";
import type { Answer, Caller, Recorder } from "../recorder.js";
import type { Sdk } from "./sdk.js";
import { type Item, itemAt, TableName } from "./table.js";

/** Writes in doubt pile up on an item and slow its search, so a well-used partition is left for a new one. */
const TURNS_PER_PARTITION = 300;
export const SORT_KEYS = ["counter", "name"];

/** Conditional writes of a name, and additions to a counter. Each resolves with its error, if there was one. */
export class DynamoItemCalls {
  readonly partitions: Set<string> = new Set();
  private turns = 0;
  /** The latest name that any caller saw. */
  private seen: string | null = null;

  constructor(
    private readonly recorder: Recorder,
    private readonly sdk: Sdk,
    private readonly random: Random,
  ) {}

  any(caller: Caller): Promise<unknown> {
    const key = `row-${Math.floor(this.turns++ / TURNS_PER_PARTITION)}`;
    this.partitions.add(key);
    const dice = this.random();
    if (dice < 0.3) return this.get(caller, key, dice < 0.1 ? "counter" : "name");
    return dice < 0.65 ? this.add(caller, key) : this.rename(caller, key);
  }

  /** By GetItem, or by a Query of the whole partition. */
  get(caller: Caller, key: string, sort: string): Promise<unknown> {
    const query = { TableName, KeyConditionExpression: "pk = :key", ExpressionAttributeValues: { ":key": { S: key } } };
    return this.record(caller, key, sort, { type: "get" }, async () => {
      const item =
        this.random() < 0.5
          ? (await this.sdk.call<{ Item?: Item }>("GetItem", itemAt(key, sort))).Item
          : (await this.sdk.call<{ Items: Item[] }>("Query", query)).Items.find(({ sk }) => sk?.S === sort);
      if (sort === "name") this.seen = item?.held?.S ?? null;
      return { result: item ? (item.held?.S ?? Number(item.held?.N)) : null };
    });
  }

  private add(caller: Caller, key: string): Promise<unknown> {
    return this.record(caller, key, "counter", { type: "increment", by: 1 }, async () => {
      const { Attributes } = await this.sdk.call<{ Attributes: Item }>("UpdateItem", {
        ...itemAt(key, "counter"),
        UpdateExpression: "ADD held :one",
        ExpressionAttributeValues: { ":one": { N: "1" } },
        ReturnValues: "UPDATED_NEW",
      });
      return { result: Number(Attributes.held?.N) };
    });
  }

  /** Claims the name if it seemed free, and otherwise replaces or deletes it if it is still what was seen. */
  private rename(caller: Caller, key: string): Promise<unknown> {
    const [expect, value, place] = [this.seen, `v${this.turns}`, itemAt(key, "name")];
    const write = (action: Action, operation: string, request: object): Promise<unknown> =>
      this.record(caller, key, "name", action, async () => {
        await this.sdk.call(operation, request);
        this.seen = action.type === "put" ? value : null;
        return undefined;
      });
    if (expect === null) {
      const Item = { ...place.Key, held: { S: value } };
      const claim = { TableName, Item, ConditionExpression: "attribute_not_exists(held)" };
      return write({ type: "put", value, expect }, "PutItem", claim);
    }
    const seen = { ":seen": { S: expect } };
    const guarded = { ...place, ConditionExpression: "held = :seen", ExpressionAttributeValues: seen };
    if (this.random() < 0.25) return write({ type: "delete", expect }, "DeleteItem", guarded);
    return write({ type: "put", value, expect }, "UpdateItem", {
      ...guarded,
      UpdateExpression: "SET held = :value",
      ExpressionAttributeValues: { ...seen, ":value": { S: value } },
    });
  }

  private record(
    caller: Caller,
    key: string,
    sort: string,
    action: Action,
    run: () => Promise<Answer | undefined>,
  ): Promise<unknown> {
    return this.recorder.record(caller, { table: TableName, key, sort, model: "linearizable" }, action, run);
  }
}
