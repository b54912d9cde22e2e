// What befalls machines and networks. Each strikes at once, arranges its own end, and says what it did.
import { Reader } from "../../src/base/bytes.js";
import { replicaWriteCall } from "../../src/protocol/replicas.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { bodiesOf } from "./frames.js";
import type { Fate, Frame } from "./network.js";
import type { Stage } from "./stage.js";

const HOUR_MS = 3_600_000;
export const JUMPS_MS = [30, 1000, 90_000, HOUR_MS, 10 * 365 * 24 * HOUR_MS];

export const FAULTS = {
  // With its handshake lost or doubled, a stream would be garbage, which TCP never delivers.
  loss: (stage: Stage) => spoilFrames(stage, 0.1, ({ isHandshake }) => (isHandshake ? "reset" : "drop")),
  duplication: (stage: Stage) => spoilFrames(stage, 0.5, ({ isHandshake }) => (isHandshake ? "deliver" : "duplicate")),
  delay: (stage: Stage) => spoilFrames(stage, 0.5, () => ({ delayMs: stage.dice.scale(1, 700) })),
  reset: (stage: Stage) => spoilFrames(stage, 0.2, () => "reset"),

  /** One replica falls behind while it seems well, so it is still chosen as a source, a reader and an heir. */
  "missed writes"(stage: Stage, to = stage.dice.pick(stage.peers), holdMs?: number) {
    const isStore = (body: Buffer) => fencedCall.request.read(new Reader(body)).step === "store";
    const isWrite = (frame: Frame) =>
      [replicaWriteCall, replicaWritesCall, putsCall].some((call) => bodiesOf(frame, call).length > 0) ||
      bodiesOf(frame, fencedCall).some(isStore);
    stage.spoil((frame) => (frame.to === to && !frame.isHandshake && isWrite(frame) ? "drop" : undefined), holdMs);
    return to;
  },

  partition(stage: Stage) {
    const [left, right] = sidesOf(stage);
    cut(stage, [...pathsBetween(left, right), ...pathsBetween(right, left)]);
    return `${left} | ${right}`;
  },

  "one-way partition"(stage: Stage) {
    const [left, right] = sidesOf(stage);
    cut(stage, pathsBetween(left, right));
    return `${left} > ${right}`;
  },

  /** Who can reach whom is no longer transitive. */
  "cut links"(stage: Stage) {
    const { processes, dice } = stage;
    const paths = pathsBetween(processes, processes).filter(([from, to]) => from < to && dice.chance(0.3));
    cut(stage, [...paths, ...paths.map((path) => path.toReversed())]);
    return paths.map((path) => path.join("-")).join();
  },

  /**
   * Links between peers break and mend over and over, each at its own pace. A broken one refuses at once, so ranges
   * change hands without a wait, and no two quorums in a row are the same.
   */
  "flapping links"(stage: Stage) {
    const { peers, dice, scenario } = stage;
    const { network } = stage.sim;
    const links = pathsBetween(peers, peers).filter(([from, to]) => from < to && dice.chance(0.7));
    let isOver = false;
    const flap = (a: string, b: string, meanMs: number) => {
      if (isOver) return;
      const lifts = [network.refuseDials(a, b), network.refuseDials(b, a)];
      const mend = () => {
        for (const lift of lifts) lift();
        stage.clock.after(2 * Math.min(meanMs, 200) * dice.random(), () => flap(a, b, meanMs));
      };
      stage.hold(mend, 2 * meanMs * dice.random());
    };
    for (const [a, b] of links) flap(a, b, dice.scale(30, scenario.durationMs));
    const end = () => {
      isOver = true;
    };
    // Not held through a quiet stretch, where minutes of it would cost more than the rest of the run.
    stage.clock.after(dice.scale(0.3, 1) * scenario.durationMs, end);
    stage.hold(end, scenario.durationMs);
    return links.map((link) => link.join("-")).join();
  },

  /** Single connections hang and come back, so a peer that gets no answer from another may still be called by it. */
  "stalled connections"(stage: Stage) {
    const { sim, dice } = stage;
    const share = dice.scale(0.05, 0.35);
    for (const socket of sim.network.sockets) {
      if (dice.chance(share)) stage.hold(socket.stall(), dice.scale(0.1, 1) * stage.scenario.durationMs);
    }
    return `${Math.round(share * 100)}%`;
  },

  /** Some paths are far longer than others, so a quorum answers before the replica that would have objected. */
  "slow paths"(stage: Stage) {
    const { processes, dice } = stage;
    const paths = pathsBetween(processes, processes).filter(([from, to]) => from !== to && dice.chance(0.3));
    const fates = new Map(paths.map(([from, to]) => [from + to, { delayMs: dice.scale(2, 60) }]));
    stage.spoil(({ from, to }) => fates.get(from + to), dice.scale(0.3, 2) * stage.scenario.durationMs);
    return [...fates.keys()].join();
  },

  freeze(stage: Stage) {
    const names = stage.victims();
    for (const { process } of names.map((name) => stage.sim.machine(name))) {
      process.freeze();
      stage.hold(() => process.thaw());
    }
    return `${names}`;
  },

  /** `kill -9`: what was written and not synced stays readable. */
  kill: (stage: Stage) => stop(stage, stage.victims(), (name) => stage.sim.machine(name).process.kill()),
  crash: (stage: Stage) => stop(stage, stage.victims(), (name) => stage.sim.crash(name)),
  "crash host"(stage: Stage) {
    const host = stage.hostOf(stage.dice.pick(stage.peers));
    return stop(
      stage,
      stage.peers.filter((name) => stage.hostOf(name) === host),
      (name) => stage.sim.crash(name),
    );
  },
  "crash all": (stage: Stage) => stop(stage, stage.peers, (name) => stage.sim.crash(name)),

  /** Peers go down and come back by turns, so each quorum differs from the last, and some peer outlives them all. */
  "crash loop"(stage: Stage) {
    const { dice } = stage;
    const names = dice.some(stage.peers, dice.whole(1, 2));
    const meanMs = dice.scale(0.02, 0.15) * stage.scenario.durationMs;
    const turn = (at: number, left: number) => {
      const name = names[at % names.length];
      stage.sim.crash(name);
      const comeBack = () => {
        stage.revive(name);
        if (left > 0) stage.clock.after(dice.chance(0.5) ? 0 : meanMs * dice.random(), next);
      };
      const next = () => stage.isHealing || turn(at + 1, left - 1);
      stage.hold(comeBack, 2 * meanMs * dice.random());
    };
    turn(0, dice.whole(2, 6));
    return `${names}`;
  },

  "disk errors": (stage: Stage) => spoilDisks(stage, "errorRate", stage.dice.scale(0.05, 0.8), 0),
  "full disk": (stage: Stage) => spoilDisks(stage, "full", true, false),
  /** Widens the gap between a write and its sync, in which crashes do their harm. */
  "slow disk"(stage: Stage) {
    const { dice } = stage;
    const mostMs = dice.scale(5, 100);
    return spoilDisks(
      stage,
      "latencyMs",
      () => dice.scale(1, mostMs),
      () => dice.scale(0.05, 0.5),
    );
  },
  /** Requests then wait for their blocks, while maps and ballots change. */
  "slow reads"(stage: Stage) {
    return spoilDisks(stage, "readMs", stage.dice.scale(0.2, 20), 0);
  },

  "peer clock jump"(stage: Stage) {
    const name = stage.dice.pick(stage.peers);
    return `${name} by ${jump(stage, ({ skewMs }) => stage.skew(name, skewMs))} ms`;
  },

  "client clock jump"(stage: Stage) {
    const client = stage.dice.pick(stage.clients);
    return `${client.name} by ${jump(stage, (skew) => Object.assign(client, skew))} ms`;
  },
};

export function pathsBetween(left: readonly string[], right: readonly string[]) {
  return left.flatMap((from) => right.map((to) => [from, to]));
}

export function cut(stage: Stage, paths: string[][], holdMs?: number) {
  const { network } = stage.sim;
  for (const [from, to] of paths) network.cutOneWay(from, to);
  stage.hold(() => {
    for (const [from, to] of paths) network.mendOneWay(from, to);
  }, holdMs);
}

/** Each client is on one side, or reaches both. */
function sidesOf({ dice, peers, clients }: Stage) {
  const left = dice.some(peers, dice.whole(1, peers.length - 1));
  const sides = [left, peers.filter((name) => !left.includes(name))];
  for (const { name } of clients) sides[dice.whole(0, 2)]?.push(name);
  return sides;
}

function spoilFrames(stage: Stage, mostRate: number, fate: (frame: Frame) => Fate) {
  const { dice } = stage;
  const rate = dice.scale(mostRate / 10, mostRate);
  const host = dice.chance(0.5) ? dice.pick(stage.processes) : undefined;
  stage.spoil((frame) =>
    (!host || frame.from === host || frame.to === host) && dice.chance(rate) ? fate(frame) : undefined,
  );
  return `${Math.round(rate * 100)}% of the frames of ${host ?? "all"}`;
}

function stop(stage: Stage, names: string[], end: (name: string) => void) {
  for (const name of names) {
    end(name);
    stage.hold(() => stage.revive(name), stage.dice.scale(0.002, 0.5) * stage.scenario.durationMs);
  }
  return `${names}`;
}

function spoilDisks(stage: Stage, setting: "errorRate" | "full" | "latencyMs" | "readMs", bad: unknown, good: unknown) {
  const names = stage.victims();
  for (const { disk } of names.map((name) => stage.sim.machine(name))) {
    Object.assign(disk, { [setting]: bad });
    stage.hold(() => Object.assign(disk, { [setting]: good }));
  }
  return `${names}`;
}

/** Half of the clocks are put right again, which is a second jump. */
function jump(stage: Stage, set: (skew: { skewMs: number }) => void) {
  const { dice } = stage;
  const skewMs = dice.pick(JUMPS_MS) * dice.pick([1, -1]);
  set({ skewMs });
  if (dice.chance(0.5)) stage.hold(() => set({ skewMs: 0 }));
  return skewMs;
}
