import { invalid } from "../base/errors.js";
import { parseSize } from "../base/units.js";
import {
  acceptDamageCall,
  applyCall,
  cancelCall,
  leaveCall,
  planCall,
  previewRecoveryCall,
  progressCall,
  recoverCall,
  removeCall,
  steerCall,
} from "../protocol/operator.js";
import type { RebalancePlan, RebalanceProgress, Recovery } from "../protocol/rebalance-reports.js";
import type { Topology } from "../protocol/topology.js";
import type { Member, RebalanceSettings } from "../ring/cluster-map.js";
import { findMember } from "../ring/member-edits.js";
import type { Call } from "../transport/call.js";
import type { Session } from "./session/session.js";

/** Changes who is in the cluster and steers the moves. An order resolves once agreed: `progress` follows the work. */
export class Operator {
  constructor(private readonly session: Session) {}

  /** The member with this address, id or id prefix. */
  member(peer: string): Promise<Member> {
    return this.session.accept(() => this.find(peer));
  }

  /** Has a live peer hand its ranges over and exit. */
  leave(peer: string): Promise<Member> {
    return this.orderAbout(peer, leaveCall);
  }

  /** Gives up a dead peer for good. Its ranges are copied anew from their other replicas. */
  remove(peer: string): Promise<Member> {
    return this.orderAbout(peer, removeCall);
  }

  /** What `recover` would give up. It changes nothing, and needs no majority. */
  previewRecovery(): Promise<Recovery> {
    return this.session.accept(() => this.session.view(previewRecoveryCall));
  }

  /**
   * Gives up all dead members at once, even a majority. Refused unless they are still those of the preview. Then has the
   * preview's damaged peers serve what they have left.
   */
  async recover(preview: Pick<Recovery, "lost" | "damaged">): Promise<void> {
    if (!Array.isArray(preview?.lost)) {
      throw invalid("recover takes the result of previewRecovery, which says what may be lost");
    }
    const ids = preview.lost.map(({ id }) => id);
    await this.order(recoverCall, ids);
    if (preview.damaged?.length) await this.order(acceptDamageCall, preview.damaged);
  }

  plan(): Promise<RebalancePlan> {
    return this.session.accept(() => this.session.view(planCall));
  }

  /** Begins the plan that was made for this epoch. Refused if the map has changed since. */
  async apply(epoch: number): Promise<void> {
    if (!Number.isSafeInteger(epoch)) throw invalid("apply takes the epoch of a plan");
    await this.order(applyCall, epoch);
  }

  progress(): Promise<RebalanceProgress> {
    return this.session.accept(() => this.session.view(progressCall));
  }

  /** Stops copying, and begins no further move. What has been copied is kept. */
  pause(): Promise<void> {
    return this.order(steerCall, { paused: true });
  }

  resume(): Promise<void> {
    return this.order(steerCall, { paused: false });
  }

  /** Calls off the moves that have not cut over, and any leave. In `auto` mode, moves then wait for `resume`. */
  cancel(): Promise<void> {
    return this.order(cancelCall, null);
  }

  /** Limits each peer's copying, to a rate such as "20MiB/s" or a number of bytes a second. "none" or 0 lifts it. */
  async limit(rate: string | number): Promise<void> {
    const isNone = rate === "none" || rate === "0";
    const limit = typeof rate === "number" ? rate : isNone ? 0 : parseSize(`${rate}`.replace(/\/s$/, ""), "The limit");
    await this.order(steerCall, { limit });
  }

  async mode(mode: RebalanceSettings["mode"]): Promise<void> {
    if (mode !== "auto" && mode !== "manual") throw invalid('The mode must be "auto" or "manual"');
    await this.order(steerCall, { mode });
  }

  private async find(peer: string): Promise<Member> {
    if (typeof peer !== "string") throw invalid("Name the peer by its address or its id");
    await this.session.refreshAnew();
    const { map, peers } = this.session.topology;
    const addressOf = (member: Member): string => peers.find(({ id }) => id === member.id)?.address ?? "";
    const member = findMember(map, peer, addressOf);
    return { ...member, address: addressOf(member) || member.address };
  }

  private orderAbout(peer: string, call: Call<string, Topology>): Promise<Member> {
    return this.session.accept(async () => {
      const member = await this.find(peer);
      await this.session.change(call, member.id);
      return member;
    });
  }

  private order<Request>(call: Call<Request, Topology>, request: Request): Promise<void> {
    return this.session.accept(() => this.session.change(call, request));
  }
}
