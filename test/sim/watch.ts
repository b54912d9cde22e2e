import { RingletError } from "../../src/base/errors.js";
import { DynamoError } from "../../src/dynamodb/errors.js";
import { CurrentMap } from "../../src/gossip/current-map.js";
import { type Ballot, compareBallots } from "../../src/model/strong-record.js";
import type { FencedReply } from "../../src/protocol/strong-replicas.js";
import { RangeAcceptor } from "../../src/replication/strong/acceptor.js";
import { RangeProposer } from "../../src/replication/strong/proposer.js";
import { type ClusterMap, rangeAt, rangesOf, samePeers } from "../../src/ring/cluster-map.js";
import { majority } from "../../src/ring/quorum.js";
import { Store } from "../../src/storage/store.js";
import { Mishap, type Scheduler } from "./scheduler.js";

export type Counts = Record<string, number>;

/** Positions from here up are promises and hints. */
export const END_OF_TABLES = "\xfe";

let watching: Watch | undefined;

/** Checks what must hold at every instant of one run, and counts what happened in it. */
export class Watch {
  readonly problems = new Set<string>();
  readonly counts: Counts = {};
  /** The latest map that was decided, though every peer that knows it may be down. */
  latest!: ClusterMap;
  /** The fewest peers that have made a majority of some range, while a clock could be wrong. */
  leastQuorum = Infinity;
  areClocksTrue = false;
  private readonly maps = new Map<number, ClusterMap>();
  /** By replica, generation and range. */
  private readonly promises = new Map<string, Ballot>();

  constructor(private readonly scheduler: Scheduler) {}

  async during(run: () => Promise<void>) {
    const unhandled = (error: unknown) => this.fail(`Unhandled rejection: ${traceOf(error)}`);
    process.on("unhandledRejection", unhandled);
    watching = this;
    await run().catch((error) => this.fail(traceOf(error)));
    await new Promise(setImmediate);
    watching = undefined;
    process.off("unhandledRejection", unhandled);
  }

  fail(problem: string) {
    this.note(problem);
    this.problems.add(problem);
  }

  count(what: string, times = 1) {
    if (times > 0) this.counts[what] = (this.counts[what] ?? 0) + times;
  }

  note(text: string) {
    if (process.env.SIM_LOG) console.log(this.scheduler.time.toFixed(1), "##", text);
  }

  sawMap(map: ClusterMap) {
    const known = this.maps.get(map.epoch);
    if (known && !isSame(known, map)) this.fail(`Two different maps were decided for epoch ${map.epoch}`);
    if (known) return;
    this.maps.set(map.epoch, map);
    for (const { replicas } of this.areClocksTrue ? [] : rangesOf(map))
      this.leastQuorum = Math.min(this.leastQuorum, majority(replicas.length));
    if (this.latest?.epoch > map.epoch) return;
    if (this.latest) this.countChanges(this.latest, map);
    this.latest = map;
    if (process.env.SIM_LOG) this.note(describeMap(map));
  }

  /** A promise is known once its answer has left the replica, and must then outlive every crash and every map. */
  sawPromise(holding: string, ballot: Ballot) {
    const known = this.promises.get(holding);
    if (!known || compareBallots(ballot, known) > 0) this.promises.set(holding, ballot);
  }

  breaksPromise(holding: string, ballot: Ballot) {
    return compareBallots(ballot, this.promises.get(holding) ?? ballot) < 0;
  }

  private countChanges(before: ClusterMap, after: ClusterMap) {
    this.count("map: epochs");
    const departed = after.removed.filter((id) => !before.removed.includes(id));
    for (const { id, state } of before.members) {
      if (departed.includes(id)) this.count(state === "leaving" ? "map: peers that left" : "map: peers removed");
    }
    for (const table of after.tables) {
      const old = before.tables.find(({ id }) => id === table.id);
      if (!old) continue;
      this.count("map: merges", old.ring.filter(({ start }) => rangeAt(table, start).start !== start).length);
      for (const range of table.ring) {
        const was = rangeAt(old, range.start);
        if (was.start !== range.start) this.count("map: splits");
        if (!samePeers(was.replicas, range.replicas)) this.count("map: moves cut over");
        else if (was.next && !range.next) this.count("map: moves cancelled");
        if ((range.purged?.time ?? 0) > (was.purged?.time ?? 0)) this.count("map: ranges purged");
      }
    }
  }
}

function traceOf(error: unknown) {
  return (error as Error)?.stack ?? String(error);
}

/** A field that is undefined is the same as none, as it is on the wire. */
function isSame(a, b): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object") return false;
  if (Array.isArray(a)) return a.length === b.length && a.every((item, at) => isSame(item, b[at]));
  for (const key in a) if (!isSame(a[key], b[key])) return false;
  for (const key in b) if (a[key] === undefined && b[key] !== undefined) return false;
  return true;
}

function describeMap({ epoch, members, tables }: ClusterMap) {
  const letters = new Map(members.map(({ id, address }) => [id, String.fromCharCode(97 + Number(address.slice(-2)))]));
  const nameOf = (id: string) => letters.get(id) ?? "?";
  const list = (sign: string, ids: readonly string[] = []) => (ids.length > 0 ? sign + ids.map(nameOf).join("") : "");
  const rings = tables.map(({ name, ring }) => {
    const ranges = ring.map(
      ({ generation, replicas, next, former, purged }) =>
        `${generation}${list(":", replicas)}${list(">", next)}${list("-", former)}${purged ? "p" : ""}`,
    );
    return `${name} [${ranges.join(" ")}]`;
  });
  return `epoch ${epoch} ${members.map(({ id, state }) => `${nameOf(id)}=${state}`)} ${rings.join(" ")}`;
}

// The probes go in once, for good: changing a prototype for each run would throw away the optimised code.

const { adopt } = CurrentMap.prototype;
CurrentMap.prototype.adopt = function (map) {
  watching?.sawMap(map);
  return adopt.call(this, map);
};

const { claim } = RangeProposer.prototype;
RangeProposer.prototype.claim = async function () {
  await claim.call(this);
  watching?.count(this.ballot.counter > 1 ? "strong: takeovers" : "strong: first terms");
};

const { answer } = RangeAcceptor.prototype;
RangeAcceptor.prototype.answer = function (range, request, waiter, from) {
  const watch = watching;
  if (!watch) return answer.call(this, range, request, waiter, from);
  const { ballot, step } = request;
  const holding = `${this.parts.self} ${ballot.generation} ${range.start}`;
  const mustRefuse = watch.breaksPromise(holding, ballot);
  const reply = (answered: FencedReply) => {
    if (answered.outrankedBy === 0 && mustRefuse) watch.fail("A replica broke its promise to refuse lower ballots");
    if (answered.outrankedBy === 0 && step !== "confirm") watch.sawPromise(holding, ballot);
    waiter.reply(answered, from);
  };
  return answer.call(this, range, request, { reply, fail: (error) => waiter.fail(error, from) }, from);
};

const { drop } = Store.prototype;
Store.prototype.drop = function (position) {
  drop.call(this, position);
  if (position < END_OF_TABLES) watching?.count("store: records purged");
};

// Code that catches an error asks what it is before it makes it a reply, a log line or a retry. So this sees the bugs
// that would otherwise pass for `outcome-unknown`.
const isA = (type: object, value: unknown): boolean => Function.prototype[Symbol.hasInstance].call(type, value);
const FORESEEN = [RingletError, DynamoError, Mishap, AggregateError];
Object.defineProperty(Error, Symbol.hasInstance, {
  configurable: true,
  value(this: object, value: unknown) {
    const isBug = watching && isA(Error, value) && !FORESEEN.some((type) => isA(type, value));
    if (isBug) watching?.fail(traceOf(value));
    return isA(this, value);
  },
});
