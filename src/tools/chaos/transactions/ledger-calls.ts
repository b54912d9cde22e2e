import { type Random, randomBelow, shuffled } from "../../../base/random.js";
import type { Transaction } from "../../../client/transaction/transaction.js";
import type { Call, Calls, Client } from "./calls.js";
import { ACCOUNTS, GROUPS, LEDGER, PAIR, PAIR_SUM, PASSING } from "./tables.js";

const MOST_MOVED = 60;
const MOST_TTL_MS = 300;

/** Transactions that keep a rule across keys, and reads that would show it broken. */
export class LedgerCalls {
  constructor(
    private readonly calls: Calls,
    private readonly random: Random,
  ) {}

  any(client: Client): Promise<Call> {
    const { calls, random } = this;
    const dice = random();
    if (dice < 0.25) return this.audit(client, shuffled(random, [ACCOUNTS, ACCOUNTS, GROUPS.flat(), PAIR])[0] ?? []);
    const [from, to] = shuffled(random, ACCOUNTS) as [string, string];
    // It changes no balance, but must wait for an intent, and makes the next transaction run again.
    if (dice < 0.35) return calls.record(client, LEDGER, () => client.db.table(LEDGER).increment(from, 0));
    const work = dice < 0.5 ? this.withdrawal() : dice < 0.6 ? this.pair() : this.transfer(from, to);
    return calls.record(client, LEDGER, () => client.db.transaction(work), ["condition-failed", "no-such-table"]);
  }

  audit(client: Client, keys: readonly string[]): Promise<Call> {
    return this.calls.record(client, LEDGER, async ({ start }) => {
      const items = await client.db.transaction((tx) => tx.table<number>(LEDGER).getMany(keys));
      const balances = new Map(items.flatMap((item, at) => (item ? [[keys[at] as string, item.value]] : [])));
      const view = { table: LEDGER, reader: client.id, start, end: this.calls.time.now(), balances, asked: keys };
      this.calls.views.push(view);
    });
  }

  private transfer(from: string, to: string): (tx: Transaction) => Promise<void> {
    const { random } = this;
    const [amount, isBlind, isLogged] = [1 + randomBelow(random, MOST_MOVED), random() < 0.4, random() < 0.2];
    return async (tx) => {
      const ledger = tx.table<number>(LEDGER);
      if (isBlind) {
        ledger.increment(from, -amount, { min: 0 });
        ledger.increment(to, amount);
      } else {
        const [source = 0, target = 0] = (await ledger.getMany([from, to])).map((item) => item?.value);
        if (source < amount) return;
        ledger.put(from, source - amount);
        ledger.put(to, target + amount);
      }
      if (isLogged) tx.table(PASSING).increment(from);
    };
  }

  /** It takes all that the group has, so two that miss each other's write overdraw it. An empty group is paid into. */
  private withdrawal(): (tx: Transaction) => Promise<void> {
    const group = shuffled(this.random, GROUPS[randomBelow(this.random, GROUPS.length)] ?? []);
    return async (tx) => {
      const ledger = tx.table<number>(LEDGER);
      const [own = 0, other = 0] = (await ledger.getMany(group)).map((item) => item?.value);
      ledger.put(group[0] as string, own + other > 0 ? -other : own + MOST_MOVED);
    };
  }

  private pair(): (tx: Transaction) => void {
    const share = randomBelow(this.random, PAIR_SUM);
    const ttl = `${1 + randomBelow(this.random, MOST_TTL_MS)}ms`;
    return (tx) => {
      for (const [at, key] of PAIR.entries()) tx.table(LEDGER).put(key, at === 0 ? share : PAIR_SUM - share, { ttl });
    };
  }
}
