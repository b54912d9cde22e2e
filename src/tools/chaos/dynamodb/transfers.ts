import { type Random, randomBelow, shuffled } from "../../../base/random.js";
import type { Call, Calls, Client } from "../transactions/calls.js";
import { ACCOUNTS, OPENING_BALANCE } from "../transactions/tables.js";
import type { Sdk } from "./sdk.js";
import { type Item, itemAt, TableName } from "./table.js";

const MOST_MOVED = 60;
/** Each audit records all of a list. */
const TRANSFERS_PER_LIST = 32;

/** A transfer that ran twice would still keep the sum. So each also appends to a list, where a repeat shows. */
export class Transfers {
  private made = 0;

  constructor(
    private readonly calls: Calls,
    private readonly sdk: Sdk,
    private readonly random: Random,
  ) {}

  /** The number of the list in use. */
  get list(): number {
    return Math.floor(this.made / TRANSFERS_PER_LIST);
  }

  async open(): Promise<void> {
    const held = { N: String(OPENING_BALANCE) };
    const TransactItems = ACCOUNTS.map((key) => ({
      Put: { TableName, Item: { ...itemAt(key, "balance").Key, held } },
    }));
    await this.sdk.call("TransactWriteItems", { TransactItems });
  }

  transfer(client: Client): Promise<Call> {
    const [from, to] = shuffled(this.random, ACCOUNTS) as [string, string];
    const amount = { ":amount": { N: String(1 + randomBelow(this.random, MOST_MOVED)) } };
    const [key, element] = [`transfers-${this.list}`, `t${++this.made}`];
    const updates = [
      {
        ...itemAt(from, "balance"),
        UpdateExpression: "SET held = held - :amount",
        ConditionExpression: "held >= :amount",
        ExpressionAttributeValues: amount,
      },
      { ...itemAt(to, "balance"), UpdateExpression: "ADD held :amount", ExpressionAttributeValues: amount },
      {
        ...itemAt(key, "list"),
        UpdateExpression: "SET held = list_append(if_not_exists(held, :none), :one)",
        ExpressionAttributeValues: { ":none": { L: [] }, ":one": { L: [{ S: element }] } },
      },
    ];
    const run = (call: Call): Promise<unknown> => {
      call.steps = [{ type: "append", table: TableName, key, sort: "list", element }];
      return this.sdk.call("TransactWriteItems", { TransactItems: updates.map((Update) => ({ Update })) });
    };
    return this.calls.record(client, TableName, run, ["condition-failed"]);
  }

  audit(client: Client, list: number = this.list): Promise<Call> {
    const key = `transfers-${list}`;
    const places = [itemAt(key, "list"), ...ACCOUNTS.map((account) => itemAt(account, "balance"))];
    const run = async (call: Call): Promise<void> => {
      const request = { TransactItems: places.map((Get) => ({ Get })) };
      const { Responses } = await this.sdk.call<{ Responses: { Item?: Item }[] }>("TransactGetItems", request);
      const [listed, ...accounts] = Responses.map(({ Item }) => Item?.held);
      call.steps = [{ type: "read", table: TableName, key, sort: "list", list: listed?.L?.map(({ S }) => S) ?? [] }];
      const balances = new Map(
        accounts.flatMap((held, at) => (held ? [[ACCOUNTS[at] as string, Number(held.N)]] : [])),
      );
      const [start, end] = [call.start, this.calls.time.now()];
      this.calls.views.push({ table: TableName, reader: client.id, start, end, balances, asked: ACCOUNTS });
    };
    // One that keeps meeting transfers is cancelled.
    return this.calls.record(client, TableName, run, ["condition-failed"]);
  }
}
