import { hasCode, RingletError } from "../../../base/errors.js";
import { type Random, randomBelow } from "../../../base/random.js";
import type { Transaction } from "../../../client/transaction/transaction.js";
import { keyOf, type Place } from "../history.js";
import type { Call, Calls, Client } from "./calls.js";
import type { Step } from "./history.js";
import { JOURNALS } from "./tables.js";

export interface Journal {
  readonly generation: string;
  readonly list: readonly string[];
}

const LISTS_PER_TABLE = 2;
/** Then the callers go on to new keys, which keeps the lists short, and has transactions make absent items. */
const APPENDS_PER_GENERATION = 30;
const MOST_STEPS = 4;
const REPEATS = 2;

/** What a function throws on purpose. It is passed on only if the reads before it were consistent. */
const GAVE_UP = new RingletError("not-found", "The function gave up");

/** Appends to lists and reads of them: in transactions, one key at a time, and by listings. */
export class ListCalls {
  private appends = 0;

  /** `repeats`: whether a call in doubt may be made again under its idempotency key. */
  constructor(
    private readonly calls: Calls,
    private readonly random: Random,
    private readonly repeats: boolean,
  ) {}

  /** Of the keys in use, from 0 up. */
  get generation(): number {
    return Math.floor(this.appends / APPENDS_PER_GENERATION);
  }

  any(client: Client): Promise<unknown> {
    const { random } = this;
    const dice = random();
    if (dice < 0.1) return this.list(client, dice < 0.05);
    if (dice < 0.3) return this.single(client, this.draw());
    const steps = Array.from({ length: 2 + randomBelow(random, MOST_STEPS - 1) }, () => this.draw());
    return this.transact(client, steps, dice < 0.4, dice > 0.8 && this.repeats);
  }

  readAll(client: Client, generation: number): Promise<Call> {
    const places = JOURNALS.flatMap((table) => placesIn(table, generation));
    return this.transact(
      client,
      places.map((place) => ({ type: "read", ...place })),
      false,
      false,
    );
  }

  private draw(): Step {
    const { random } = this;
    const table = JOURNALS[randomBelow(random, JOURNALS.length)] as string;
    const place = placesIn(table, this.generation)[randomBelow(random, LISTS_PER_TABLE)] as Place;
    return random() < 0.5 ? { type: "read", ...place } : { type: "append", ...place, element: String(++this.appends) };
  }

  private transact(client: Client, plan: readonly Step[], givesUp: boolean, isRepeatable: boolean): Promise<Call> {
    const byPatch = this.random() < 0.5;
    return this.calls.record(client, JOURNALS[0], async (call) => {
      // Until the call ends, any run of the function may be the one that commits, and they all make the same appends.
      call.steps = givesUp ? [] : plan;
      let thrownAfter: readonly Step[] = [];
      const work = async (tx: Transaction): Promise<Step[]> => {
        const steps: Step[] = [];
        for (const step of plan) if (!givesUp || step.type === "read") steps.push(await take(tx, step, byPatch));
        if (!givesUp) return steps;
        thrownAfter = steps;
        throw GAVE_UP;
      };
      const options = isRepeatable ? { idempotencyKey: `${call.caller} ${call.start}` } : {};
      let doubt: unknown;
      for (let left = isRepeatable ? REPEATS : 0; ; left--) {
        try {
          call.steps = await client.db.transaction(work, options);
          return;
        } catch (error) {
          if (hasCode(error, GAVE_UP.code) && error.message === GAVE_UP.message) break;
          if (hasCode(error, "outcome-unknown")) doubt = error;
          if (!doubt || left === 0) throw doubt ?? error;
        }
      }
      call.steps = thrownAfter;
    });
  }

  private single(client: Client, step: Step): Promise<Call> {
    const table = client.db.table<Journal>(step.table);
    return this.calls.record(client, step.table, async (call) => {
      call.steps = [step];
      if (step.type === "append") await table.patch(keyOf(step), appending(step), { upsert: true });
      else call.steps = [{ ...step, list: (await table.get(keyOf(step)))?.value.list ?? [] }];
    });
  }

  /** A listing is no snapshot, so it stands for one read of each key. */
  private async list(client: Client, byIndex: boolean): Promise<void> {
    const [name] = JOURNALS;
    const places = placesIn(name, this.generation);
    const generation = (places[0] as Place).key;
    const table = client.db.table<Journal>(name);
    const lists = new Map<unknown, readonly string[] | undefined>();
    const call = await this.calls.record(client, name, async () => {
      const listing = byIndex ? table.find({ generation }) : table.query(generation);
      for await (const { sort, value } of listing) lists.set(sort, value?.list);
    });
    for (const place of call.outcome === "ok" ? places : []) {
      this.calls.history.push({ ...call, steps: [{ type: "read", ...place, list: lists.get(place.sort) ?? [] }] });
    }
  }
}

function placesIn(table: string, generation: number): Place[] {
  return Array.from({ length: LISTS_PER_TABLE }, (_, sort) => ({ table, key: `g${generation}`, sort }));
}

function appending({ key, element }: Step & { type: "append" }): { set: object; append: { list: string[] } } {
  return { set: { generation: key }, append: { list: [element] } };
}

async function take(tx: Transaction, step: Step, byPatch: boolean): Promise<Step> {
  const table = tx.table<Journal>(step.table);
  if (step.type === "append" && byPatch) {
    table.patch(keyOf(step), appending(step), { upsert: true });
    return step;
  }
  const list = (await table.get(keyOf(step)))?.value.list ?? [];
  if (step.type === "read") return { ...step, list };
  table.put(keyOf(step), { generation: step.key, list: [...list, step.element] });
  return step;
}
