import type { Shown } from "../client/watch/item-looks.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import type { EventSource, EventStream } from "./event-stream.js";
import { SharedWatch, type Watcher } from "./shared-watch.js";

export const getWatch: Endpoint = endpoint(
  { query: ["sort"], headers: ["Last-Event-ID"] },
  async ({ database, request, response, name, key, query, local }) => {
    const table = database.table(name);
    const item = await table.parseKey(key, query.sort);
    const lastEventId = request.headers["last-event-id"] as string | undefined;
    return local.streams.send(response, new WatchSource(new SharedWatch(table.origin, name, item), lastEventId));
  },
);

class WatchSource implements EventSource, Watcher {
  stream!: EventStream;
  shown: Shown | undefined = undefined;
  isBehind = true;

  constructor(
    public watch: SharedWatch,
    readonly lastEventId: string | undefined,
  ) {}

  get heldBytes(): number {
    return 0;
  }

  resume(stream: EventStream): void {
    this.stream = stream;
    if (!stream.hasBegun) this.watch.admit(this);
    else if (this.isBehind) this.watch.onNotice();
  }

  stop(): void {
    this.watch.dismiss(this);
  }
}
