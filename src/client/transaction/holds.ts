import { hasCode } from "../../base/errors.js";
import { ANY_VERSION } from "../../model/command.js";
import { stampIn } from "../../model/namespace.js";
import { type Attempt, packPositions } from "../../model/work.js";
import { type Prepared, prepareCall, releaseCall } from "../../protocol/transactions.js";
import { rangeAt, type Table } from "../../ring/cluster-map.js";
import type { Session } from "../session/session.js";
import { Deciders } from "./deciders.js";
import type { Entry } from "./draft.js";
import { ask, askCommit, LOST } from "./requests.js";

/** What a transaction's attempts pass on to the next. */
export interface Standing {
  /** 0 until the first prepare. */
  age: number;
  /** An owner has forgotten every stamp up to this time. */
  forgotten: number;
}

/** One attempt's intents, from its first prepare until they are committed or released. */
export class Holds {
  private readonly attempt: Attempt;
  private readonly deciders: Deciders;
  private readonly held = new Set<Entry>();
  /** The highest that a reply has named. */
  private generation = 0;

  /** The stamp is chosen once. Whoever aborts the attempt knows it, and so can refuse the commit before it is sent. */
  constructor(
    private readonly session: Session,
    private readonly standing: Standing,
    decisions: Table,
    isShort: boolean,
    entries: readonly Entry[],
  ) {
    this.deciders = Deciders.of(session);
    let above = standing.forgotten;
    for (const { mark } of decisions.ring) above = Math.max(above, mark);
    for (const { table, position } of entries) above = Math.max(above, rangeAt(table, position).mark);
    const stamp = session.stamper.next(above);
    standing.age ||= stamp.time;
    const { namespace } = session.connection;
    const decider = this.deciders[isShort ? "shared" : "own"](decisions, stamp, namespace);
    this.attempt = { stamp: stampIn(namespace, stamp), age: standing.age, decider };
    session.unsettled.add(stamp.time);
    if (isShort) this.deciders.unsettled.add(stamp.time);
  }

  /** With `toRead` it only holds the item, and gives it. Rejects with `LOST` if the attempt cannot have the item. */
  async prepare(entry: Entry, toRead: boolean): Promise<Prepared> {
    const { session, attempt, held } = this;
    const request = {
      position: entry.position,
      hops: 0,
      attempt,
      settledThrough: session.settledThrough(),
      readVersion: entry.seen?.version ?? ANY_VERSION,
      commands: toRead ? [] : entry.commands,
      returnsItem: toRead,
    };
    // A later prepare of an attempt must not queue behind requests that wait for its first.
    const freesOthers = this.generation > 0;
    held.add(entry);
    const reply = await ask(session, prepareCall, request, freesOthers, toRead ? 0 : entry.bytes);
    if (reply.outcome === "prepared") {
      this.generation = Math.max(this.generation, reply.generation);
      return reply;
    }
    held.delete(entry);
    this.standing.forgotten = Math.max(this.standing.forgotten, reply.through);
    throw LOST;
  }

  /** Gives whether it committed. From `outcome-unknown` on, only the deciding record can say what the intents stand for. */
  async commit(): Promise<boolean> {
    const { session, held, generation } = this;
    const { stamp, decider: position } = this.attempt;
    const positions = packPositions(Array.from(held, (entry) => entry.position));
    const settledThrough = this.deciders.settledThrough();
    try {
      const verdict = await askCommit(session, { position, hops: 0, stamp, generation, settledThrough, positions });
      this.generation = Math.max(generation, verdict.generation);
      this.standing.forgotten = Math.max(this.standing.forgotten, verdict.through);
      if (verdict.outcome === "committed") held.clear();
      return verdict.outcome === "committed";
    } catch (error) {
      if (hasCode(error, "outcome-unknown")) held.clear();
      throw error;
    }
  }

  /** Gives whether every intent was still there, and so had kept its item unchanged until the last of them was taken. */
  async release(): Promise<boolean> {
    // Even a call that was cancelled frees its items.
    const session = this.session.within(undefined);
    const { generation } = this;
    const { stamp } = this.attempt;
    const steps = Array.from(this.held, ({ position }) => ({ position, hops: 0, stamp, generation }));
    this.held.clear();
    const replies = await Promise.all(steps.map((step) => ask(session, releaseCall, step, true)));
    return replies.every(({ wasHeld }) => wasHeld);
  }

  /** An intent that this fails to release is aborted by the peers. */
  end(): void {
    const { time } = this.attempt.stamp;
    this.session.unsettled.delete(time);
    this.deciders.unsettled.delete(time);
    if (this.held.size > 0) this.release().catch(() => {});
  }
}
