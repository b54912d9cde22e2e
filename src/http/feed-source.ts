import type { Feed } from "../client/watch/feed.js";
import type { EventSource, EventStream } from "./event-stream.js";
import { STOPPING } from "./event-streams.js";
import { encodeEvent, type ServerEvent } from "./events.js";

/** A feed of one stream's own. It is asked for an event only once the one before has left. */
export class FeedSource implements EventSource {
  private isAsking = false;

  constructor(
    private readonly feed: Feed<ServerEvent>,
    readonly heldBytes: number,
  ) {}

  resume(stream: EventStream): void {
    if (!this.isAsking) this.pump(stream).catch((error: unknown) => stream.fail(error));
  }

  stop(): void {
    void this.feed.return();
  }

  private async pump(stream: EventStream): Promise<void> {
    this.isAsking = true;
    while (stream.isReady) {
      const { done, value } = await this.feed.next();
      if (done) stream.end(STOPPING);
      else stream.send(encodeEvent(value));
    }
    this.isAsking = false;
  }
}
