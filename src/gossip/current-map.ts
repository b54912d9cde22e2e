import { type Clock, sleep } from "../base/clock.js";
import { invariant, messageOf, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { GOSSIP_MS, SLOW_MS } from "../base/timings.js";
import { fetchMapCall, offerMapCall } from "../protocol/gossip.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import type { Handlers } from "../transport/handlers.js";
import type { Link } from "../transport/link.js";

interface CurrentMapOptions {
  /** Already stored. */
  readonly initial: ClusterMap;
  /** Resolves once the map would survive a power cut. Never called while an earlier call is under way. */
  readonly save: (map: ClusterMap) => Promise<void>;
  readonly clock: Clock;
  readonly handlers: Handlers;
  readonly log: Log;
}

type MapListener = (map: ClusterMap, previous: ClusterMap) => void;

/** The latest map that this peer has stored, and the way that it catches up with later ones. */
export class CurrentMap {
  /** Only this class assigns it. */
  current: ClusterMap;
  private readonly listeners = new Set<MapListener>();
  /** Calls of `reach`, each to be checked whenever a save ends. */
  private readonly waiting = new Set<() => void>();
  /** A later map than the current one, which the disk would not take. */
  private unstored: { readonly map: ClusterMap; readonly error: RingletError } | undefined = undefined;
  /** The latest map on its way to the disk. */
  private incoming: { readonly map: ClusterMap; readonly stored: Promise<void> } | undefined = undefined;
  /** Links that have shown a later epoch, and are yet to be asked for it. */
  private readonly ahead = new Map<Link, number>();
  private readonly asked = new Map<Link, number>();
  /** Fetches and rests that keep the next fetch waiting. */
  private holds = 0;

  constructor(private readonly options: CurrentMapOptions) {
    this.current = options.initial;
    options.handlers.serve(fetchMapCall, () => this.current);
    options.handlers.serve(offerMapCall, (map) => this.adopt(map));
  }

  /** The latest decided map that this peer knows. It may route by it, but serve as a replica only by `current`. */
  get latest(): ClusterMap {
    return this.unstored?.map ?? this.current;
  }

  /** Why `latest` is not current. */
  get failure(): RingletError | undefined {
    return this.unstored?.error;
  }

  /** Takes a decided map, and resolves once it or a later one is current. Rejects if the save fails. */
  adopt(map: ClusterMap): Promise<void> {
    const { current, incoming } = this;
    if (map.cluster !== current.cluster || map.epoch <= current.epoch) return Promise.resolve();
    if (incoming && incoming.map.epoch >= map.epoch) return incoming.stored;
    const store = (): Promise<void> => this.storeIncoming();
    const stored = (incoming?.stored ?? Promise.resolve()).then(store, store).finally(() => {
      if (this.incoming?.map === map) this.incoming = undefined;
    });
    this.incoming = { map, stored };
    return stored;
  }

  /** Resolves once the current map has at least this epoch. While the disk refuses maps, it rejects without waiting. */
  reach(epoch: number, timeoutMs: number): Promise<void> {
    if (this.current.epoch >= epoch) return Promise.resolve();
    if (this.failure) return Promise.reject(this.failure);
    return new Promise((resolve, reject) => {
      const timer = this.options.clock.after(timeoutMs, () => {
        this.waiting.delete(check);
        const behind = `This peer has epoch ${this.current.epoch} of the cluster map, and could not get epoch ${epoch}`;
        reject(new RingletError("unavailable", `${behind} in ${timeoutMs} ms`));
      });
      const check = (): void => {
        if (this.current.epoch >= epoch) resolve();
        else if (this.failure) reject(this.failure);
        else return;
        this.waiting.delete(check);
        timer.cancel();
      };
      this.waiting.add(check);
    });
  }

  /** Listeners run in the very turn of the switch, in the order given. Epochs may be skipped. */
  onChange(listener: MapListener): void {
    this.listeners.add(listener);
  }

  sawEpoch(epoch: number, link: Link): void {
    if (link.channel === "client" || link.channel === "join") return;
    if (epoch <= (this.asked.get(link) ?? this.current.epoch)) return;
    this.ahead.set(link, epoch);
    this.fetchNext();
  }

  private async storeIncoming(): Promise<void> {
    const previous = this.current;
    const map = this.incoming?.map ?? previous;
    if (map.epoch <= previous.epoch) return;
    const { save, clock, log } = this.options;
    try {
      // A replica that served a generation and then forgot it in a crash would accept writes that it had fenced off.
      await save(map);
    } catch (error) {
      const message = `Cannot store epoch ${map.epoch} of the cluster map: ${messageOf(error)}`;
      log.error({ epoch: map.epoch }, message);
      this.holdUntil(sleep(clock, GOSSIP_MS.saveRetry));
      const failure = new RingletError("unavailable", message, { cause: error });
      if (map.epoch >= this.latest.epoch) this.unstored = { map, error: failure };
      for (const check of this.waiting) check();
      throw failure;
    }
    invariant(this.current === previous, "maps to be stored one at a time");
    this.current = map;
    if (this.latest.epoch <= map.epoch) this.unstored = undefined;
    for (const listener of this.listeners) {
      try {
        listener(map, previous);
      } catch (error) {
        log.error({ epoch: map.epoch, err: error }, `Failed to act on a new cluster map: ${messageOf(error)}`);
      }
    }
    for (const check of this.waiting) check();
  }

  private fetchNext(): void {
    for (const [link, epoch] of this.ahead) {
      if (this.holds > 0) return;
      if (this.asked.has(link)) continue;
      this.ahead.delete(link);
      if (link.open && epoch > this.current.epoch) this.holdUntil(this.fetch(link, epoch));
    }
  }

  /** Resolves when the next fetch may start, which is before this one ends if the source is slow. */
  private async fetch(link: Link, epoch: number): Promise<void> {
    const { clock, log } = this.options;
    this.asked.set(link, epoch);
    const arrival =
      this.incoming && this.incoming.map.epoch >= epoch
        ? Promise.resolve(this.incoming.map)
        : link.ask(fetchMapCall, undefined);
    const done = arrival
      .then((map) => this.adopt(map))
      .catch((error: unknown) => log.debug({ peer: link.peer, epoch }, `Did not get the map: ${messageOf(error)}`))
      .then(() => {
        this.asked.delete(link);
        this.fetchNext();
      });
    await Promise.race([done, sleep(clock, SLOW_MS.mapFetch + link.calling.roundTrip.ms)]);
  }

  private holdUntil(over: Promise<void>): void {
    this.holds++;
    void over.then(() => {
      this.holds--;
      this.fetchNext();
    });
  }
}
