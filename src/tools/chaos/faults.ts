import { sleep, systemClock } from "../../base/clock.js";
import { hasCode, isTransient, RingletError } from "../../base/errors.js";
import { type Random, randomBelow, shuffled } from "../../base/random.js";
import type { TestCluster } from "../testing/cluster.js";
import type { TestPeer } from "../testing/machine.js";
import type { ClockChange } from "./clocks.js";
import { damage, putBack } from "./disks.js";
import type { Fault } from "./fault.js";
import type { FaultKind } from "./schedule.js";
import type { Tenant } from "./tenant.js";

/** Never leaves, so that a client that knows only the first addresses always has one that is a member. */
const PERMANENT_PEER = 1;
/** The default replica count: with fewer, one fault would take a majority. */
const FEWEST_MEMBERS = 3;
/** Beyond this many more than it began with, the machine's load would be the only fault that shows. */
const MOST_EXTRA_MEMBERS = 2;
const MAX_SKEW_S = 300;
const ORDER_PATIENCE_MS = 60_000;
const ORDER_RETRY_MS = 200;

const isRunning = ({ state }: TestPeer): boolean => state !== "down";

function named(peers: readonly TestPeer[]): string {
  const indexes = peers.map(({ index }) => index).sort((a, b) => a - b);
  return `peer${peers.length > 1 ? "s" : ""} ${indexes.join(", ")}`;
}

/** Chooses each fault's victims. The same seed chooses the same ones. */
export class Faults {
  readonly clockChanges: ClockChange[] = [];
  /** The peers that are to stay. */
  private members: TestPeer[];
  private readonly mostMembers: number;

  constructor(
    private readonly cluster: TestCluster,
    private readonly random: Random,
    private readonly tenant: Tenant,
  ) {
    this.members = [...cluster.peers];
    this.mostMembers = this.members.length + MOST_EXTRA_MEMBERS;
  }

  choose(kind: FaultKind): Fault {
    const { cluster, random } = this;
    const drawn = shuffled(random, this.members);
    const victim = drawn[0] as TestPeer;
    const minority = drawn.slice(0, 1 + randomBelow(random, Math.floor(drawn.length / 2)));
    const retiree = drawn.find(({ index }) => index !== PERMANENT_PEER) as TestPeer;
    switch (kind) {
      case "kill":
        return this.kill(`kill -9 ${named([victim])}`, [victim]);
      case "kill-all":
        return this.kill("kill -9 every peer at once", cluster.peers.filter(isRunning));
      case "restart":
        return {
          description: `stop ${named([victim])} cleanly and start it again`,
          run: () => cluster.restart(victim),
        };
      case "pause":
        return this.untilHealed(`freeze ${named([victim])}`, () => cluster.freeze(victim));
      case "partition":
        return this.untilHealed(`cut ${named(minority)} off from the rest`, () => cluster.partition(minority));
      case "one-way": {
        const rest = cluster.peers.filter((peer) => !minority.includes(peer));
        const [from, to, way] = random() < 0.5 ? [minority, rest, "from"] : [rest, minority, "to"];
        return this.untilHealed(`silence traffic ${way} ${named(minority)}`, () =>
          cluster.partition(from, to, { oneWay: true }),
        );
      }
      case "slow": {
        const delay = `${20 + randomBelow(random, 280)}ms`;
        return this.untilHealed(`delay the links of ${named([victim])} by ${delay}`, () => cluster.slow(victim, delay));
      }
      case "skew":
        return this.skew(victim, (1 + randomBelow(random, MAX_SKEW_S)) * (random() < 0.5 ? -1 : 1));
      case "join":
        return this.join(retiree);
      case "leave":
        return this.leave(retiree);
      case "replace":
        return this.replace(retiree);
      case "damage":
        return damage(cluster, victim, random);
      case "put-back":
        return putBack(cluster, victim);
      case "reload":
        return {
          description: "replace the peers' secret and two narrow tokens, by reloading",
          run: (hold) => this.tenant.rotate().then(hold),
        };
    }
  }

  private untilHealed(description: string, harm: () => unknown): Fault {
    const run = async (hold: () => Promise<void>): Promise<void> => {
      await harm();
      await hold();
      await this.cluster.heal();
    };
    return { description, run };
  }

  private skew(victim: TestPeer, seconds: number): Fault {
    const set = async (offsetMs: number, order: () => Promise<void>): Promise<void> => {
      const from = systemClock.now();
      await order();
      this.clockChanges.push({ peer: victim.address, offsetMs, from, to: systemClock.now() });
    };
    const run = async (hold: () => Promise<void>): Promise<void> => {
      await set(seconds * 1000, () => this.cluster.skew(victim, `${seconds}s`));
      await hold();
      await set(0, () => this.cluster.heal());
    };
    return { description: `move the clock of ${named([victim])} by ${seconds}s`, run };
  }

  private kill(description: string, victims: readonly TestPeer[]): Fault {
    const { cluster } = this;
    const restart = (peer: TestPeer): Promise<void> =>
      cluster.restart(peer).catch((error: unknown) => {
        // One that was leaving may find that it has left.
        if (this.members.includes(peer) || !hasCode(error, "removed")) throw error;
      });
    const run = async (hold: () => Promise<void>): Promise<void> => {
      await Promise.all(victims.map((peer) => cluster.kill(peer)));
      await hold();
      await Promise.all(victims.map(restart));
    };
    return { description, run };
  }

  /** Like `leave` and `replace`, it does not wait for the ranges to move: the next fault strikes while they do. */
  private join(retiree: TestPeer): Fault {
    const isFull = this.members.length >= this.mostMembers;
    const description = `add peer ${this.cluster.peers.length}${isFull ? ` while ${named([retiree])} leaves` : ""}`;
    return this.changeMembers(description, true, isFull ? retiree : undefined);
  }

  private leave(retiree: TestPeer): Fault {
    const isShort = this.members.length <= FEWEST_MEMBERS;
    const description = `${isShort ? `add peer ${this.cluster.peers.length} and ` : ""}have ${named([retiree])} leave`;
    return this.changeMembers(description, isShort, retiree);
  }

  private changeMembers(description: string, adds: boolean, leaver: TestPeer | undefined): Fault {
    const run = async (hold: () => Promise<void>): Promise<void> => {
      if (adds) this.members.push(await this.cluster.addPeer());
      this.members = this.members.filter((peer) => peer !== leaver);
      if (leaver) await persistently(() => this.cluster.db.cluster.leave(leaver.id));
      await hold();
    };
    return { description, run };
  }

  private replace(victim: TestPeer): Fault {
    const { cluster } = this;
    const run = async (): Promise<void> => {
      await cluster.kill(victim);
      this.members = this.members.filter((peer) => peer !== victim);
      await persistently(async () => {
        const { members } = await cluster.db.status();
        if (members.some(({ id, liveness }) => id === victim.id && liveness === "dead")) return;
        throw new RingletError("unavailable", `Peer ${victim.index} was killed, and the cluster has not noticed`);
      });
      this.members.push(await cluster.addPeer({ replace: victim.id }));
    };
    const description = `kill -9 ${named([victim])} for good, and replace it with peer ${cluster.peers.length}`;
    return { description, run };
  }
}

/** An order may meet a cluster that is still getting over the last fault. */
async function persistently<T>(order: () => Promise<T>): Promise<T> {
  const deadline = systemClock.elapsed() + ORDER_PATIENCE_MS;
  for (;;) {
    try {
      return await order();
    } catch (error) {
      if (!(error instanceof RingletError && isTransient(error)) || systemClock.elapsed() > deadline) throw error;
      await sleep(systemClock, ORDER_RETRY_MS);
    }
  }
}
