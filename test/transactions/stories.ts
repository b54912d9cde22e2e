import type { Database } from "../../src/client/database.js";
import type { Transaction } from "../../src/client/index.js";
import { decodeStrong } from "../../src/model/record.js";
import type { LaterStep, PrepareRequest } from "../../src/protocol/transactions.js";
import type { Waiter } from "../../src/transport/call.js";
import type { Links } from "../../src/transport/links.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";
import { unfinished } from "../sim/transactions.js";

export { unfinished };

export const THREE = ["a", "b", "c"];

/** Three peers, and a strong table in which ada and bob have 100 each. The table of decisions exists. */
export async function bank(seed: number, peers = THREE) {
  const sim = await simulate({ seed, peers });
  const db = await sim.client("app");
  const accounts = await db.createTable<number>("accounts", { strong: true });
  await db.transaction((tx) => {
    for (const name of ["ada", "bob"]) tx.table("accounts").put(name, 100);
  });
  await sim.settle();
  await untilFinished(sim);
  const balances = async () => (await accounts.getMany(["ada", "bob"])).map((item) => item?.value);
  return { sim, db, accounts, balances };
}

export async function transfer(tx: Transaction, amount = 10, from = "ada", to = "bob") {
  const accounts = tx.table<number>("accounts");
  const [source, target] = await accounts.getMany([from, to]);
  if ((source?.value ?? 0) < amount) throw new Error("Too little");
  accounts.put(from, (source?.value ?? 0) - amount);
  accounts.put(to, (target?.value ?? 0) + amount);
  return (source?.value ?? 0) - amount;
}

/** A client whose calls do not run the simulation, so that a story can do other things while they are under way. */
export async function bystander(sim: Sim, name: string, options = {}) {
  const process = new SimProcess(sim.scheduler, name);
  const db: Database = await sim.run(sim.connect(name, sim.running(), options, process));
  return { db, process };
}

type Step = LaterStep & PrepareRequest;
export type Sent = { call: { name: string }; request: Step; peer: string; waiter: Waiter<unknown>; send: () => void };

/** Has `take` see each call that the links make. If it gives `true`, the call is not sent until it says so. */
export function intercept(links: Links, take: (sent: Sent) => boolean | undefined) {
  const original = links.call;
  links.call = (peer, call, request, waiter) => {
    const send = () => original.call(links, peer, call, request, waiter);
    if (!take({ call, request, peer, waiter, send } as Sent)) send();
  };
  return () => {
    links.call = original;
  };
}

/** Keeps back a client's calls of one name. */
export function holdBack(db: Database, name: string) {
  const held: Sent[] = [];
  const restore = intercept(db.origin.links, (sent) => sent.call.name === name && held.push(sent) > 0);
  return { held, restore };
}

/** Keeps every peer from sending one kind of step, where `when` says so. */
export function stall(sim: Sim, kind: "resolve" | "forget" | "lookUp", when = (_step: LaterStep) => true) {
  const waiting: (() => void)[] = [];
  let isStalled = true;
  for (const name of sim.running()) {
    const { sends } = sim.machine(name).peer.member.transactions as unknown as {
      sends: Record<string, (step: LaterStep) => unknown>;
    };
    const original = sends[kind];
    sends[kind] = (step) =>
      isStalled && when(step) ? new Promise((resolve) => waiting.push(() => resolve(original(step)))) : original(step);
  }
  const resume = () => {
    isStalled = false;
    for (const go of waiting.splice(0)) go();
  };
  return { waiting, resume };
}

export function stateOn(sim: Sim, peer: string, key: string, table = "accounts") {
  const record = sim.parts(peer).store.get(sim.position(key, table));
  return record && decodeStrong(record, "read").state;
}

export function untilFinished(sim: Sim, limitMs = 30_000) {
  return sim.poll(() => unfinished(sim).length === 0, limitMs, "no intent, decision or note to be left");
}
