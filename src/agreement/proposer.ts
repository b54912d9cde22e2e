import { messageOf } from "../base/errors.js";
import { type Motion, outranks, type Proposal, type Vote } from "../protocol/votes.js";
import { type ClusterMap, type PeerId, votersOf } from "../ring/cluster-map.js";
import { majority } from "../ring/quorum.js";

/** How one attempt at the epoch after `base` ended. */
export type Outcome =
  /** A majority has just accepted this map, which may be another proposer's. Nobody else knows yet. */
  | { readonly type: "chosen"; readonly map: ClusterMap }
  /** A voter already had this later map. */
  | { readonly type: "decided"; readonly map: ClusterMap }
  /** A majority had accepted nothing, and there was nothing to propose: `base` was the latest map. */
  | { readonly type: "latest" }
  | { readonly type: "outbid"; readonly round: number }
  | { readonly type: "no-majority"; readonly reason: string };

/** A majority's consent with the highest proposal that any of it had accepted, or else the end of the attempt. */
type Poll = Extract<Vote, { type: "granted" }> | Outcome;

/** The proposing side of Paxos. */
export class Proposer {
  private round = 0;

  constructor(
    private readonly self: PeerId,
    private readonly ask: (voter: PeerId, motion: Motion) => Promise<Vote>,
  ) {}

  /** Runs both phases once. `propose` is called only if its map is about to be sent. */
  async attempt(base: ClusterMap, propose: () => ClusterMap | undefined): Promise<Outcome> {
    const epoch = base.epoch + 1;
    const ballot = { round: ++this.round, proposer: this.self };
    const promises = await this.poll(base, { type: "prepare", epoch, ballot });
    if (promises.type !== "granted") return promises;
    // A map that any of the majority accepted may already have been chosen.
    const map = promises.accepted?.map ?? propose();
    if (!map) return { type: "latest" };
    const accepts = await this.poll(base, { type: "accept", epoch, ballot, map });
    return accepts.type === "granted" ? { type: "chosen", map } : accepts;
  }

  /** Finds out whether `base` is the latest map. It writes nothing, unless there is a proposal to finish. */
  async confirm(base: ClusterMap): Promise<Outcome> {
    const peeked = await this.poll(base, { type: "peek", epoch: base.epoch + 1 });
    if (peeked.type !== "granted") return peeked;
    return peeked.accepted ? this.attempt(base, () => undefined) : { type: "latest" };
  }

  /**
   * Ends at the first vote that settles the matter, so a frozen minority is never waited for. Two majorities may share
   * just one voter, and if that one has forgotten its vote, they could choose two maps. So a doubtful vote is no part of
   * a majority. All the voters together are a quorum too, as they include whoever does remember.
   */
  private poll(base: ClusterMap, motion: Motion): Promise<Poll> {
    const voters = votersOf(base);
    const needed = majority(voters.length);
    let granted = 0;
    let doubtful = 0;
    let failed = 0;
    let cause = "";
    let accepted: Proposal | undefined;
    return new Promise((resolve) => {
      const endIfSettled = (): void => {
        const missing = failed + doubtful;
        if (granted - doubtful >= needed || granted === voters.length) resolve({ type: "granted", accepted });
        else if (failed > 0 && missing > voters.length - needed) {
          const reason = `it takes ${needed} of the ${voters.length} voting peers, and ${missing} did not vote`;
          resolve({ type: "no-majority", reason: `${reason} (${cause})` });
        }
      };
      const count = (vote: Vote): void => {
        if (vote.type === "outbid") this.round = Math.max(this.round, vote.round);
        if (vote.type !== "granted") return void resolve(vote);
        if (vote.accepted && (!accepted || outranks(vote.accepted.ballot, accepted.ballot))) accepted = vote.accepted;
        granted++;
        if (vote.doubt !== undefined) doubtful++;
        cause = vote.doubt ?? cause;
        endIfSettled();
      };
      const miss = (error: unknown): void => {
        failed++;
        if (doubtful === 0) cause = messageOf(error);
        endIfSettled();
      };
      for (const voter of voters) this.ask(voter, { ...motion, weighsDoubt: true }).then(count, miss);
    });
  }
}
