// What an operator, or the cluster itself, does to the map. One that cannot be done now returns nothing.
import { hasCode, isTransient, toRingletError } from "../../src/base/errors.js";
import { Operator } from "../../src/client/operator.js";
import { type ClusterMap, rangesOf } from "../../src/ring/cluster-map.js";
import { canMerge } from "../../src/ring/range-edits.js";
import { cutAt, weigh } from "../../src/ring/range-weight.js";
import { type Resizing, resize } from "../../src/ring/resizing.js";
import { cut, pathsBetween } from "./faults.js";
import type { Stage } from "./stage.js";

const MOST_PEERS = 7;
/** The later letters name the clients. */
const MOST_MACHINES = 23;
const RETRY_MS = 250;

export const CHANGES = {
  join: (stage: Stage) => (stage.peers.length < MOST_PEERS && hasSpare(stage) ? join(stage) : undefined),

  leave(stage: Stage, chosen?: string) {
    const staying = stayingOf(stage);
    if (staying.length < 4) return undefined;
    const name = chosen ?? stage.dice.pick(staying);
    stage.departing.add(name);
    order(stage, operatorOf(stage).leave(stage.sim.id(name)));
    return name;
  },

  /** The peer is destroyed, or comes back from its old directory, or was only cut off and runs on. */
  remove(stage: Stage) {
    const { sim, dice } = stage;
    const name = giveUpOne(stage);
    if (!name) return undefined;
    const fate = dice.pick(["destroyed", "back later", "cut off"]);
    if (fate === "cut off") {
      cut(stage, [...pathsBetween([name], stage.peers), ...pathsBetween(stage.peers, [name])], 60_000);
    } else sim.crash(name);
    if (fate === "destroyed") stage.gone.add(name);
    if (fate === "back later") stage.hold(() => stage.revive(name), 60_000);
    void insistOnRemoval(stage, name);
    return `${name}, ${fate}`;
  },

  replace(stage: Stage) {
    const name = hasSpare(stage) && giveUpOne(stage);
    if (!name) return undefined;
    stage.sim.crash(name);
    stage.gone.add(name);
    return `${name} with ${join(stage, stage.sim.id(name))}`;
  },

  "alter replicas"(stage: Stage) {
    const { dice, scenario } = stage;
    const [table, replicas] = [dice.pick(scenario.tables), dice.pick(scenario.replicaCounts)];
    order(stage, stage.admin.alterTable(table, { replicas }));
    return `${table} to ${replicas}`;
  },

  /** New maps in which no range changes, for whatever is wrongly tied to one map. */
  "idle epochs"(stage: Stage) {
    const steer = async () => {
      for (let left = 8; left > 0 && !stage.isHealing; left--) {
        await idleEpoch(stage);
        await stage.rest(stage.dice.scale(5, 300));
      }
    };
    order(stage, steer());
    return "by the operator";
  },

  split: (stage: Stage) => reshape(stage, (map) => ({ splits: someSplits(stage, map), merges: [] })),

  /** Neighbours with one list are rare unless a split has just made them. */
  merge: (stage: Stage) =>
    reshape(
      stage,
      (map) => ({ splits: mergesIn(map).length > 0 ? [] : someSplits(stage, map), merges: [] }),
      (map) => ({ splits: [], merges: stage.dice.some(mergesIn(map), 2) }),
    ),
};

/** Real maps change all day, by purges and splits elsewhere, so some seeds have this besides their faults. */
export function tickEpoch(stage: Stage) {
  if (!stage.isHealing) order(stage, idleEpoch(stage));
}

function idleEpoch(stage: Stage) {
  return operatorOf(stage).limit(1e9 + stage.dice.whole(0, 1e6));
}

export function operatorOf({ admin }: Stage) {
  return new Operator(Reflect.get(admin, "session"));
}

/** An order may be refused, or lost among the faults. */
function order({ watch }: Stage, given: Promise<unknown>) {
  given.catch((error) => {
    watch.note(`an order failed: ${error.message}`);
    if (!hasCode(error, "invalid") && !isTransient(toRingletError(error))) watch.fail(`An order failed: ${error}`);
  });
}

export function stayingOf({ sim, watch, peers, departing }: Stage) {
  const isActive = (name: string) =>
    watch.latest.members.some(({ id, state }) => id === sim.id(name) && state === "active");
  return peers.filter((name) => isActive(name) && !departing.has(name));
}

function hasSpare({ sim }: Stage) {
  return sim.machines.size < MOST_MACHINES;
}

function join(stage: Stage, replace?: string) {
  const { sim } = stage;
  const name = String.fromCharCode(97 + sim.machines.size);
  stage.supervise(sim.add(name, { replace, address: stage.addressOf(name) }));
  return name;
}

/** A write is on a majority, so it is promised to outlive the loss of one peer, and of no more until that is mended. */
function giveUpOne(stage: Stage) {
  const { sim, watch, departing, dice } = stage;
  const staying = stayingOf(stage);
  const isListed = (name: string) => watch.latest.members.some(({ id }) => id === sim.id(name));
  if (staying.length < 3 || [...stage.givenUp].some(isListed)) return undefined;
  const name = dice.pick(staying);
  departing.add(name);
  stage.givenUp.add(name);
  return name;
}

async function insistOnRemoval(stage: Stage, name: string) {
  const id = stage.sim.id(name);
  while (!stage.watch.latest.removed.includes(id) && (stage.gone.has(name) || !stage.isHealing)) {
    await stage.rest(RETRY_MS);
    const removal = operatorOf(stage).remove(id);
    order(stage, removal);
    await removal.catch((error) => hasCode(error, "invalid") || stage.reconnect().catch(() => {}));
  }
}

/** The edits that the resizer makes, at places and times that no size would call for in a short run. */
function reshape(stage: Stage, ...steps: ((map: ClusterMap) => Resizing)[]) {
  const name = stage.dice.pick(stage.peers);
  const { peer, process } = stage.sim.machine(name);
  const agreement = peer?.member?.agreement;
  if (!agreement || !process.alive) return undefined;
  const propose = async () => {
    for (const step of steps) {
      await new Promise<void>((resolve) => process.after(stage.dice.scale(1, 200), resolve));
      if (peer.member && !stage.isHealing) await agreement.change((map) => resize(map, step(map)));
    }
  };
  order(stage, propose());
  return `by ${name}`;
}

function someSplits({ dice }: Stage, map: ClusterMap) {
  const resting = rangesOf(map).filter(({ next }) => !next);
  return dice.some(resting, 2).flatMap((range) => cutAt(range, weigh(range) / 2) ?? []);
}

function mergesIn(map: ClusterMap) {
  return map.tables.flatMap(({ ring }) =>
    ring.flatMap((range, at) => (at > 0 && canMerge(ring[at - 1], range) ? range.start : [])),
  );
}
