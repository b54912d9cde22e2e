import type { Session } from "../client/session/session.js";
import type { Shown } from "../client/watch/item-looks.js";
import type { Key } from "../ring/keys.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import type { EventSource, EventStream } from "./event-stream.js";
import { SharedWatch, type Watcher } from "./shared-watch.js";

/** For each of a port's connections to the cluster, by the table and the key. */
const watchesOf = new WeakMap<Session, Map<string, SharedWatch>>();

export const getWatch: Endpoint = endpoint(
  { query: ["sort"], headers: ["Last-Event-ID"] },
  async ({ database, request, response, name, key, query, local }) => {
    const table = database.table(name);
    const item = await table.parseKey(key, query.sort);
    const lastEventId = request.headers["last-event-id"] as string | undefined;
    return local.streams.send(response, new WatchSource(table.origin, name, item, lastEventId));
  },
);

/** One stream's place in the shared watch of its item. */
class WatchSource implements EventSource, Watcher {
  readonly heldBytes = 0;
  stream!: EventStream;
  shown: Shown | undefined;
  isBehind = true;
  private watch: SharedWatch | undefined;

  constructor(
    private readonly session: Session,
    private readonly name: string,
    private readonly key: Key,
    readonly lastEventId: string | undefined,
  ) {}

  resume(stream: EventStream): void {
    this.stream = stream;
    this.watch ??= this.join();
    if (this.isBehind) this.watch.wake();
  }

  stop(): void {
    const { watch, watches, label } = this;
    watch?.watchers.delete(this);
    if (watch?.watchers.size !== 0) return;
    watch.close();
    if (watches.get(label) === watch) watches.delete(label);
  }

  startOver(): void {
    this.stop();
    this.watch = this.join();
    this.watch.wake();
  }

  private get label(): string {
    return JSON.stringify([this.name, this.key]);
  }

  private get watches(): Map<string, SharedWatch> {
    const watches = watchesOf.get(this.session) ?? new Map<string, SharedWatch>();
    watchesOf.set(this.session, watches);
    return watches;
  }

  private join(): SharedWatch {
    const { watches, label } = this;
    const watch = watches.get(label) ?? new SharedWatch(this.session, this.name, this.key);
    watches.set(label, watch);
    watch.watchers.add(this);
    return watch;
  }
}
