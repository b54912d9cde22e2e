import { invariant, messageOf, RingletError } from "../base/errors.js";
import { AGREEMENT_MS } from "../base/timings.js";
import type { CurrentMap } from "../gossip/current-map.js";
import { compacted, type Motion, outranks, type Pledge, pledgeSchema, type Vote } from "../protocol/votes.js";
import { type ClusterMap, type PeerId, votersOf } from "../ring/cluster-map.js";
import { pack, unpack } from "../transport/call.js";

/** Past this, a motion fails as `overloaded`. */
const MAX_WAITING_MOTIONS = 256;

export interface AcceptorOptions {
  readonly self: PeerId;
  readonly maps: CurrentMap;
  /** What `save` last stored. */
  readonly saved: Uint8Array | undefined;
  /** Replaces the stored bytes atomically and durably. Never called while an earlier call is under way. */
  readonly save: (bytes: Buffer) => Promise<void>;
  /** Why `saved` may lack votes that this peer has cast. */
  readonly doubt?: () => string | undefined;
}

/** The voting side of Paxos. It votes only on the epoch after its stored map's, so one pledge is all that it keeps. */
export class Acceptor {
  private pledge: Pledge | undefined = undefined;
  private last: Promise<unknown> = Promise.resolve();
  private waiting = 0;

  constructor(private readonly options: AcceptorOptions) {
    this.pledge = options.saved && unpack(pledgeSchema, options.saved);
  }

  /** A map accepted here, whose epoch is not known to be decided. */
  get undecided(): ClusterMap | undefined {
    return this.pledge?.epoch === this.options.maps.current.epoch + 1 ? this.pledge.accepted?.map : undefined;
  }

  async vote(motion: Motion): Promise<Vote> {
    if (this.waiting >= MAX_WAITING_MOTIONS) throw new RingletError("overloaded", "Too many votes wait for the disk");
    this.waiting++;
    try {
      if (motion.type === "peek") return await this.consider(motion);
      await this.options.maps.reach(motion.epoch - 1, AGREEMENT_MS.catchUp);
      // One at a time, or a second motion would be judged by a pledge that the first is about to replace.
      const vote = this.last.then(() => this.consider(motion));
      this.last = vote.catch(() => {});
      return await vote;
    } finally {
      this.waiting--;
    }
  }

  private async consider(motion: Motion): Promise<Vote> {
    const before = this.options.doubt?.();
    const vote = await this.judge(motion);
    const cause = before ?? this.options.doubt?.();
    if (vote.type !== "granted" || cause === undefined) return vote;
    const doubt = `Peer ${this.options.self.slice(0, 8)} may have forgotten its votes. ${cause}`;
    if (motion.weighsDoubt) return { ...vote, doubt };
    throw new RingletError("unavailable", doubt);
  }

  private async judge(motion: Motion): Promise<Vote> {
    const { self, maps } = this.options;
    const { epoch } = motion;
    // The pledge for a decided epoch may have been overwritten, so a fresh vote could choose a second map for it.
    if (epoch <= maps.current.epoch) return { type: "decided", map: maps.current };
    const pledge = this.pledge?.epoch === epoch ? this.pledge : undefined;
    if (motion.type === "peek") return { type: "granted", accepted: pledge?.accepted };
    if (!votersOf(maps.current).includes(self) || epoch < (this.pledge?.epoch ?? 0)) {
      throw new RingletError("unavailable", `Peer ${self.slice(0, 8)} has no vote on epoch ${epoch}`);
    }
    const { ballot } = motion;
    if (motion.type === "prepare") {
      // No ballot is promised twice, so a proposer that restarts cannot use one of its old ballots for a new map.
      if (pledge && !outranks(ballot, pledge.promised)) return { type: "outbid", round: pledge.promised.round };
      await this.store({ epoch, promised: ballot, accepted: pledge?.accepted });
      return { type: "granted", accepted: pledge?.accepted };
    }
    if (pledge && outranks(pledge.promised, ballot)) return { type: "outbid", round: pledge.promised.round };
    await this.store({ epoch, promised: ballot, accepted: { ballot, map: motion.map } });
    return { type: "granted" };
  }

  /** A vote that a crash could take back would let two majorities choose differently. */
  private async store(pledge: Pledge): Promise<void> {
    const { epoch, promised } = this.pledge ?? pledge;
    const isLower = pledge.epoch === epoch ? outranks(promised, pledge.promised) : pledge.epoch < epoch;
    invariant(!isLower, "a promise only to rise");
    try {
      await this.options.save(Buffer.from(pack(compacted(pledge))));
    } catch (error) {
      const message = `Peer ${this.options.self.slice(0, 8)} cannot store its vote: ${messageOf(error)}`;
      throw new RingletError("outcome-unknown", message, { cause: error });
    }
    this.pledge = pledge;
  }
}
