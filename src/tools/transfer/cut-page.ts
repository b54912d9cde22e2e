import { sleep } from "../../base/clock.js";
import { isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { CUT_MS } from "../../base/timings.js";
import type { Session } from "../../client/session/session.js";
import { Failover } from "../../forwarding/failover.js";
import { type CutPage, type CutPageRequest, cutPageCall } from "../../protocol/cuts.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { readiest } from "../../transport/links.js";

/** A failure costs the whole backup, so this goes on trying for the session's `timeout`, and not just its `retryFor`. */
export function readCutPage(session: Session, request: CutPageRequest): Promise<CutPage> {
  const { clock, options } = session;
  return session.track(async () => {
    for (let deadline: number | undefined; ; await sleep(clock, CUT_MS.retry)) {
      try {
        return await new Promise<CutPage>((resolve, reject) => new PageRead(session, request, resolve, reject).start());
      } catch (thrown) {
        const error = toRingletError(thrown);
        if (!isTransient(error)) throw error;
        // Counted from the first failure, as one silent peer can make that attempt take longer than the timeout.
        deadline ??= clock.elapsed() + options.timeoutMs;
        if (clock.elapsed() >= deadline) throw cutFailed(error.message);
      }
    }
  });
}

export function cutFailed(cause: string): RingletError {
  return new RingletError(
    "unavailable",
    `${cause}. Run the backup again, or add --no-snapshot to read the live tables`,
  );
}

/** Asks each peer once. It is no `Operation`, which goes by the latest map, where the table may be gone. */
class PageRead extends Failover<CutPage, CutPage> {
  readonly writes = false;
  private failure: RingletError | undefined = undefined;

  constructor(
    private readonly session: Session,
    private readonly request: CutPageRequest,
    protected readonly resolve: (page: CutPage) => void,
    protected readonly reject: (error: unknown) => void,
  ) {
    super();
  }

  start(): void {
    this.attempt();
  }

  /** A peer with a pin of its own has one page less to fetch. */
  protected choose(): PeerId | undefined {
    const { direct, peers, links } = this.session.connection;
    return readiest(direct ? this.request.peers : [], this.tried, links) ?? readiest(peers, this.tried, links);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, cutPageCall, this.request, this);
  }

  protected handle(page: CutPage): void {
    this.finish(page);
  }

  protected override retry(error: RingletError, from: PeerId): void {
    // A live peer's refusal names the cause, which a dead one's silence must not replace.
    const isRefusal = error.code !== "outcome-unknown" && !this.session.links.failureOf(from);
    if (isRefusal || !this.failure) this.failure = error;
    this.attempt();
  }

  /** If the disks are what is slow, each further attempt would only add to their load. */
  protected override hedge(): void {
    if (this.inFlight === 1) this.attempt();
  }

  protected exhausted(): void {
    if (this.inFlight === 0) this.abandon(this.failure ?? this.session.connection.unreachable());
  }
}
