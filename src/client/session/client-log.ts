import type { RingletError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { ClusterMap, PeerId } from "../../ring/cluster-map.js";
import type { LinkEvent } from "../../transport/links.js";

/** What a client tells its application's logger. No line holds a key, a value or a token. */
export class ClientLog {
  /** A dead peer is dialled again and again, and deserves one warning. */
  private readonly unreachable = new Set<PeerId>();

  constructor(
    private readonly log: Log | undefined,
    private readonly addressOf: (peer: PeerId) => string | undefined,
  ) {}

  linkChanged(event: LinkEvent): void {
    const { log, unreachable } = this;
    if (!log) return;
    const { peer } = event;
    const fields = { peer, address: this.addressOf(peer) };
    if (event.type === "closed") log.info(fields, "Lost the connection to a peer");
    else if (event.type === "opened") {
      if (unreachable.delete(peer)) log.info(fields, "A peer can be reached again");
      else log.debug(fields, "Connected to a peer");
    } else if (!unreachable.has(peer)) {
      unreachable.add(peer);
      log.warn({ ...fields, reason: event.error.message }, "A peer cannot be reached");
    }
  }

  attemptFailed(peer: PeerId, { code }: RingletError): void {
    this.log?.debug({ peer, address: this.addressOf(peer), code }, "An attempt failed");
  }

  learntMap({ epoch, members }: ClusterMap): void {
    this.log?.debug({ epoch, members: members.length }, "Learnt the cluster's map");
  }
}
