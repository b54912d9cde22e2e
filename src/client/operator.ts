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
import { runCall } from "./calls.js";
import { CALL_OPTIONS, type CallOptions, NO_OPTIONS } from "./options.js";
import type { Session } from "./session/session.js";
import type { Timed } from "./typing.js";

/** Changes who is in the cluster and steers the moves. An order resolves once agreed: `progress` follows the work. */
export class Operator {
  constructor(private readonly session: Session) {}

  /** The member with this address, id or id prefix. */
  member<D extends string = string>(peer: string, options?: Timed<CallOptions, D>): Promise<Member> {
    return this.call("member", options, (session) => findPeer(session, peer));
  }

  /** Has a live peer hand its ranges over and exit. */
  leave<D extends string = string>(peer: string, options?: Timed<CallOptions, D>): Promise<Member> {
    return this.orderAbout("leave", options, peer, leaveCall);
  }

  /** Gives up a dead peer for good. Its ranges are copied anew from their other replicas. */
  remove<D extends string = string>(peer: string, options?: Timed<CallOptions, D>): Promise<Member> {
    return this.orderAbout("remove", options, peer, removeCall);
  }

  /** What `recover` would give up. It changes nothing, and needs no majority. */
  previewRecovery<D extends string = string>(options?: Timed<CallOptions, D>): Promise<Recovery> {
    return this.call("previewRecovery", options, (session) => session.view(previewRecoveryCall));
  }

  /**
   * Gives up all dead members at once, even a majority. Refused unless they are still those of the preview. Then has the
   * preview's damaged peers serve what they have left.
   */
  recover<D extends string = string>(
    preview: Pick<Recovery, "lost" | "damaged">,
    options?: Timed<CallOptions, D>,
  ): Promise<void> {
    return this.call("recover", options, async (session) => {
      if (!Array.isArray(preview?.lost)) {
        throw invalid("recover takes the result of previewRecovery, which says what may be lost");
      }
      const ids = preview.lost.map(({ id }) => id);
      await session.change(recoverCall, ids);
      if (preview.damaged?.length) await session.change(acceptDamageCall, preview.damaged);
    });
  }

  plan<D extends string = string>(options?: Timed<CallOptions, D>): Promise<RebalancePlan> {
    return this.call("plan", options, (session) => session.view(planCall));
  }

  /** Begins the plan that was made for this epoch. Refused if the map has changed since. */
  apply<D extends string = string>(epoch: number, options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("apply", options, (session) => {
      if (!Number.isSafeInteger(epoch)) throw invalid("apply takes the epoch of a plan");
      return session.change(applyCall, epoch);
    });
  }

  progress<D extends string = string>(options?: Timed<CallOptions, D>): Promise<RebalanceProgress> {
    return this.call("progress", options, (session) => session.view(progressCall));
  }

  /** Stops copying, and begins no further move. What has been copied is kept. */
  pause<D extends string = string>(options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("pause", options, (session) => session.change(steerCall, { paused: true }));
  }

  resume<D extends string = string>(options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("resume", options, (session) => session.change(steerCall, { paused: false }));
  }

  /** Calls off the moves that have not cut over, and any leave. In `auto` mode, moves then wait for `resume`. */
  cancel<D extends string = string>(options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("cancel", options, (session) => session.change(cancelCall, null));
  }

  /** Limits each peer's copying, to a rate such as "20MiB/s" or a number of bytes a second. "none" or 0 lifts it. */
  limit<D extends string = string>(rate: string | number, options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("limit", options, (session) => {
      const isNone = rate === "none" || rate === "0";
      const limit =
        typeof rate === "number" ? rate : isNone ? 0 : parseSize(`${rate}`.replace(/\/s$/, ""), "The limit");
      return session.change(steerCall, { limit });
    });
  }

  mode<D extends string = string>(mode: RebalanceSettings["mode"], options?: Timed<CallOptions, D>): Promise<void> {
    return this.call("mode", options, (session) => {
      if (mode !== "auto" && mode !== "manual") throw invalid('The mode must be "auto" or "manual"');
      return session.change(steerCall, { mode });
    });
  }

  private orderAbout(
    order: string,
    options: CallOptions | undefined,
    peer: string,
    call: Call<string, Topology>,
  ): Promise<Member> {
    return this.call(order, options, async (session) => {
      const member = await findPeer(session, peer);
      await session.change(call, member.id);
      return member;
    });
  }

  private call<Result>(
    order: string,
    options: CallOptions | undefined,
    work: (session: Session) => Promise<Result>,
  ): Promise<Result> {
    return runCall(this.session, { operation: `cluster.${order}` }, options ?? NO_OPTIONS, CALL_OPTIONS, work);
  }
}

async function findPeer(session: Session, peer: string): Promise<Member> {
  if (typeof peer !== "string") throw invalid("Name the peer by its address or its id");
  await session.refreshAnew();
  const { map, peers } = session.topology;
  const addressOf = (member: Member): string => peers.find(({ id }) => id === member.id)?.address ?? "";
  const member = findMember(map, peer, addressOf);
  return { ...member, address: addressOf(member) || member.address };
}
