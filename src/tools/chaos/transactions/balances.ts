// Rules across accounts that every transaction keeps, and that any consistent view of them must therefore show.
import { describeSpan, type Operation, type Violation, type ViolationKind } from "../history.js";

/** Some accounts of one table, as one transaction or one backup saw them. */
export interface View extends Pick<Operation, "table" | "start" | "end"> {
  /** The caller's number, or "backup". */
  readonly reader: number | "backup";
  /** By key. An account that was absent is left out. */
  readonly balances: ReadonlyMap<string, number>;
}

/** Transfers move money between `accounts` and overdraw none. So every view of them all has the sum that they began with. */
export function checkTransfers(views: readonly View[], accounts: readonly string[], sum: number): Violation[] {
  return views.flatMap((view) => {
    const missing = accounts.find((key) => !view.balances.has(key));
    if (missing !== undefined) return broken("broken sum", view, missing, "The account is missing");
    const found = sumOf([...view.balances.values()]);
    if (found !== sum) return broken("broken sum", view, "*", `The accounts add up to ${found}, and not to ${sum}`);
    const overdrawn = accounts.find((key) => (view.balances.get(key) as number) < 0);
    return overdrawn === undefined ? [] : broken("broken sum", view, overdrawn, "The account is overdrawn");
  });
}

/**
 * A withdrawal reads all the accounts of a group, and takes from one of them only what they cover together. Two that
 * each miss the other's write leave the group below zero. A view is judged for each group of which it has every account.
 */
export function checkWriteSkew(views: readonly View[], groups: readonly (readonly string[])[]): Violation[] {
  return views.flatMap((view) =>
    groups.flatMap((group) => {
      const balances = group.flatMap((key) => view.balances.get(key) ?? []);
      if (balances.length < group.length || sumOf(balances) >= 0) return [];
      return broken("write skew", view, group.join("+"), `Together these accounts are at ${sumOf(balances)}`);
    }),
  );
}

function sumOf(balances: readonly number[]): number {
  return balances.reduce((sum, balance) => sum + balance, 0);
}

function broken(kind: ViolationKind, view: View, key: string, what: string): Violation {
  const { table, reader, balances } = view;
  const who = reader === "backup" ? reader : `caller ${reader}`;
  const seen = [...balances].map(([account, balance]) => `${account} ${balance}`).join(", ");
  return { kind, table, key, explanation: `${what}\n  ${describeSpan(view)}  ${who}  read ${seen}`, history: [] };
}
