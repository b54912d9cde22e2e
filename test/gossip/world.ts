import { Agreement } from "../../src/agreement/agreement.js";
import { silentLog as log } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { CurrentMap } from "../../src/gossip/current-map.js";
import { Membership } from "../../src/gossip/membership.js";
import type { ClusterMap, MemberState } from "../../src/ring/cluster-map.js";
import { foundMap } from "../../src/ring/map-edits.js";
import { Handlers } from "../../src/transport/handlers.js";
import { acceptLink } from "../../src/transport/handshake.js";
import type { Endpoint } from "../../src/transport/link.js";
import { Links } from "../../src/transport/links.js";
import { SimNetwork } from "../sim/network.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";

export const seeds = (count: number) => Array.from({ length: count }, (_, at) => at + 1);

export function mapOf(ids: string[], states: Record<string, MemberState> = {}): ClusterMap {
  const members = ids.map((id) => ({ id, address: `${id}:1`, zone: "", weight: 1, state: states[id] ?? "active" }));
  return { ...foundMap("cluster", members[0]), members, tables: [] };
}

/** An edit that leaves its name in the map each time that it takes effect. */
export const note = (name: string) => (map: ClusterMap) => ({
  ...map,
  removed: [...map.removed, `${name}@${map.epoch + 1}`],
});
export const notesIn = (map: ClusterMap) => map.removed.map((entry) => entry.split("@")[0]);

interface Disk {
  map: ClusterMap;
  pledge?: Buffer;
  known: Map<string, string>;
  full: boolean;
  mapSaves: number;
}

/** Peers made of the gossip layer alone, on real links over the simulated network. */
export class World {
  readonly scheduler = new Scheduler();
  readonly random;
  readonly network;
  readonly ids;
  readonly peers: Record<string, ReturnType<World["boot"]>> = {};
  readonly disks: Record<string, Disk> = {};
  /** Every distinct map that any peer tried to store, by epoch. */
  readonly decided = new Map<number, Set<string>>();
  /** Each change of opinion, as "a: b dead". */
  readonly opinions: string[] = [];
  /** Called when a pledge has reached the disk, before its vote is sent. */
  onPledge = (_id: string) => {};
  private gossips;

  constructor(seed: number, names: string, { states = {} as Record<string, MemberState>, gossips = true } = {}) {
    this.random = seededRandom(seed);
    this.network = new SimNetwork(this.scheduler, this.random);
    this.ids = [...names];
    this.gossips = gossips;
    const map = mapOf(this.ids, states);
    for (const id of this.ids) this.disks[id] = { map, known: new Map(), full: false, mapSaves: 0 };
    for (const id of this.ids) this.start(id);
  }

  start(id: string, address = `${id}:1`) {
    this.peers[id] = this.boot(id, address);
    return this.peers[id];
  }

  kill(...ids: string[]) {
    for (const id of ids) this.peers[id].process.kill();
  }

  others(id: string) {
    return this.ids.filter((other) => other !== id);
  }

  see(observers: string[], subjects: string[], liveness: string) {
    return observers.every((id) => subjects.every((other) => this.peers[id].membership.liveness(other) === liveness));
  }

  deaths() {
    return this.opinions.filter((opinion) => opinion.endsWith("dead"));
  }

  async timeUntil(condition: () => boolean, limitMs?: number) {
    const start = this.scheduler.time;
    await this.scheduler.until(condition, limitMs);
    return this.scheduler.time - start;
  }

  change(id: string, ...args: Parameters<Agreement["change"]>) {
    return this.scheduler.finish(this.peers[id].agreement.change(...args));
  }

  private boot(id: string, address: string) {
    const { random, disks } = this;
    const disk = disks[id];
    const clock = new SimProcess(this.scheduler, id);
    const handlers = new Handlers();
    const write = async (apply: () => void) => {
      await new Promise<void>((resolve) => clock.after(1 + 4 * random(), resolve));
      if (disk.full) throw new Error("ENOSPC");
      apply();
    };
    const saveMap = (map: ClusterMap) => {
      disk.mapSaves++;
      this.decided.set(map.epoch, (this.decided.get(map.epoch) ?? new Set<string>()).add(map.changes.join()));
      return write(() => Object.assign(disk, { map }));
    };
    const maps = new CurrentMap({ initial: disk.map, save: saveMap, clock, handlers, log });
    const identity = { cluster: "cluster", id, boot: String(random()) };
    const endpoint: Endpoint = {
      clock,
      handlers,
      identity: () => identity,
      epoch: () => maps.current.epoch,
      sawEpoch: (epoch, link) => maps.sawEpoch(epoch, link),
    };
    const links: Links = new Links(endpoint, this.network.of(clock), "gossip", (peer) => membership.address(peer));
    const shared = { clock, random, links, handlers, maps, log };
    const self = { id, address, release: "1.0.0" };
    const membership = new Membership({ ...shared, self, known: new Map(disk.known) });
    membership.onChange((peer) => {
      disk.known.set(peer, membership.address(peer) ?? "");
      this.opinions.push(`${id}: ${peer} ${membership.liveness(peer)}`);
    });
    const savePledge = (pledge: Buffer) =>
      write(() => {
        disk.pledge = pledge;
        this.onPledge(id);
      });
    const agreement = new Agreement({ ...shared, self: id, saved: disk.pledge, save: savePledge });
    this.network.listen(address, clock, async (socket, channel) => {
      const link = await acceptLink(endpoint, socket, channel, () => {});
      if (link) links.adopt(link);
    });
    if (this.gossips) membership.start();
    return { process: clock, maps, links, membership, agreement };
  }
}
