import { type Clock, sleep, type Timer } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { type Random, randomId } from "../base/random.js";
import { AGREEMENT_MS } from "../base/timings.js";
import { offerMapCall } from "../protocol/gossip.js";
import { type Motion, type Vote, voteCall } from "../protocol/votes.js";
import { type ClusterMap, type PeerId, presentMembers } from "../ring/cluster-map.js";
import type { Handlers } from "../transport/handlers.js";
import { type Links, STALLED } from "../transport/links.js";
import { Acceptor, type AcceptorOptions } from "./acceptor.js";
import { draft, type Edit, fateOf } from "./change.js";
import { type Outcome, Proposer } from "./proposer.js";

/** Past this, a change fails as `overloaded`. */
const MAX_WAITING_CHANGES = 256;

interface AgreementOptions extends AcceptorOptions {
  readonly links: Links;
  readonly handlers: Handlers;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
}

interface Change {
  readonly id: string;
  readonly edit: Edit;
  /** Sent to the voters, and not known to have lost its epoch. */
  inDoubt?: ClusterMap;
  /** The caller has been told of a failure. */
  expired: boolean;
}

/** Decides each epoch of the map by single-decree Paxos among the voters of the one before. */
export class Agreement {
  private readonly acceptor: Acceptor;
  private readonly proposer: Proposer;
  private last: Promise<unknown> = Promise.resolve();
  private waiting = 0;
  private finisher: Timer | undefined = undefined;

  constructor(private readonly options: AgreementOptions) {
    const { self, links, handlers } = options;
    this.acceptor = new Acceptor(options);
    this.proposer = new Proposer(self, (voter, motion) =>
      voter === self ? this.vote(motion) : links.ask(voter, voteCall, motion),
    );
    handlers.serve(voteCall, (motion) => this.vote(motion));
    this.watchUndecided();
  }

  /**
   * Resolves with the map that the edit made, or with the latest if it had nothing to do. By then that map or a later
   * one is current here and on every member that answers promptly. The edit takes effect at most once, and not at
   * all after any failure but `outcome-unknown`.
   */
  change(edit: Edit, { timeoutMs = AGREEMENT_MS.change }: { timeoutMs?: number } = {}): Promise<ClusterMap> {
    if (this.waiting >= MAX_WAITING_CHANGES) {
      return Promise.reject(new RingletError("overloaded", "Too many changes to the cluster are waiting: try again"));
    }
    const { clock, random } = this.options;
    const change: Change = { id: randomId(random), edit, expired: false };
    this.waiting++;
    return new Promise((resolve, reject) => {
      const deadline = clock.after(timeoutMs, () => {
        change.expired = true;
        reject(failure(change, `the peers did not agree in ${timeoutMs} ms`));
      });
      const decided = this.last
        .then(() => this.pursue(change))
        .finally(() => {
          deadline.cancel();
          this.waiting--;
        });
      this.last = decided.catch(() => {});
      decided.then(({ map, announced }) => announced.then(() => resolve(map)), reject);
    });
  }

  /** Agreeing that there is nothing to do would cost a round of messages, so the edit is first tried here. */
  async changeIfDue(edit: Edit): Promise<void> {
    const base = this.options.maps.current;
    const edited = edit(base);
    if (edited) await this.change((map) => (map === base ? edited : edit(map)));
  }

  private async pursue(change: Change): Promise<{ map: ClusterMap; announced: Promise<unknown> }> {
    const { maps, clock, random } = this.options;
    let backoffMs = AGREEMENT_MS.firstBackoff;
    let noMajoritySince: number | undefined;
    let announced: Promise<unknown> | undefined;
    while (!change.expired) {
      const base = maps.current;
      if (change.inDoubt && change.inDoubt.epoch <= base.epoch) {
        const fate = fateOf(change.id, change.inDoubt.epoch, base);
        if (fate === "won") return { map: change.inDoubt, announced: announced ?? this.announce(base) };
        if (fate === "forgotten") throw failure(change, "too many others have followed it");
        change.inDoubt = undefined;
      }

      const next = change.inDoubt ?? draft(base, change.edit, change.id);
      const outcome =
        next === undefined || next instanceof RingletError
          ? await this.proposer.confirm(base)
          : await this.proposer.attempt(base, () => {
              if (change.expired) return undefined;
              change.inDoubt = next;
              return next;
            });
      if (outcome.type === "latest") {
        if (next instanceof RingletError) throw next;
        return { map: base, announced: Promise.resolve() };
      }
      ({ announced } = await this.learn(outcome).catch((error: unknown) => {
        throw failure(change, messageOf(error));
      }));

      if (outcome.type === "no-majority" && maps.current === base) {
        noMajoritySince ??= clock.elapsed();
        // A timeout is not an abort: a map in doubt is pursued for as long as the caller waits.
        if (!change.inDoubt && clock.elapsed() - noMajoritySince >= AGREEMENT_MS.noMajority) {
          throw failure(change, outcome.reason);
        }
      } else noMajoritySince = undefined;
      if (maps.current === base) {
        await sleep(clock, backoffMs * (0.5 + random()));
        backoffMs = Math.min(2 * backoffMs, AGREEMENT_MS.maxBackoff);
      }
    }
    throw failure(change, "its time ran out");
  }

  /** Stores the map that an attempt brought, if any. One that it chose is announced even if the disk here is full. */
  private async learn(outcome: Outcome): Promise<{ announced: Promise<unknown> | undefined }> {
    const announced = outcome.type === "chosen" ? this.announce(outcome.map) : undefined;
    if ("map" in outcome) await this.options.maps.adopt(outcome.map);
    return { announced };
  }

  /** Offers the map to the other members, and waits for those that are prompt. Gossip reaches the rest. */
  private announce(map: ClusterMap): Promise<unknown> {
    const { self, links } = this.options;
    const offer = (peer: PeerId): Promise<void> =>
      new Promise((resolve) => {
        const done = (): void => resolve();
        if (links.readiness(peer) >= STALLED) done();
        links.call(peer, offerMapCall, map, { reply: done, fail: done, slow: done });
      });
    return Promise.all(presentMembers(map).flatMap(({ id }) => (id === self ? [] : offer(id))));
  }

  private vote(motion: Motion): Promise<Vote> {
    return this.acceptor.vote(motion).finally(() => this.watchUndecided());
  }

  /** Left alone, a dead proposer's map would take effect at the next change, which might be months later. */
  private watchUndecided(): void {
    if (this.finisher || !this.acceptor.undecided) return;
    const { clock, random, maps, log } = this.options;
    const base = maps.current;
    this.finisher = clock.after(AGREEMENT_MS.abandoned * (1 + random()), async () => {
      const { undecided } = this.acceptor;
      try {
        if (undecided && maps.current === base) await this.learn(await this.proposer.attempt(base, () => undecided));
      } catch (error) {
        log.debug({ epoch: base.epoch + 1 }, `Could not finish an abandoned change: ${messageOf(error)}`);
      }
      this.finisher = undefined;
      this.watchUndecided();
    });
  }
}

function failure({ inDoubt }: Change, reason: string): RingletError {
  return inDoubt
    ? new RingletError("outcome-unknown", `The change to the cluster may or may not take effect: ${reason}`)
    : new RingletError("unavailable", `The cluster was not changed: ${reason}`);
}
