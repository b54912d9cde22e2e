import { RingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Runnable } from "../client/session/dispatch.js";
import { Operation } from "../client/session/operation.js";
import { Get } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import { relayable } from "../forwarding/failover.js";
import { readHeadCall, readPageCall } from "../protocol/changes.js";
import { commitCall } from "../protocol/decisions.js";
import { type Addressed, addConflictsCall, type GetReply, getCall, putCall } from "../protocol/items.js";
import { pageCall, strongPageCall } from "../protocol/listings.js";
import { countCall, searchCall } from "../protocol/searches.js";
import { changeItemCall, commandCall, strongGetCall } from "../protocol/strong-items.js";
import { topologyCall } from "../protocol/topology.js";
import { lookCall, prepareCall, releaseCall } from "../protocol/transactions.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Position, tableSpan } from "../ring/position.js";
import { RULES } from "../server/access/rules.js";
import type { Call, Codec } from "../transport/call.js";
import { answerWith, Handlers, type Registration } from "../transport/handlers.js";

const STALE_MAP = new RingletError("stale-map", "The gateway and its caller have different maps");
const staleMap = (): Promise<never> => Promise.reject(STALE_MAP);

const opaque: Codec<Buffer> = { write: (writer, bytes) => writer.rest(bytes), read: (reader) => reader.rest() };
const OPAQUE_CALL = { audience: "client", request: opaque, reply: opaque } as const;

/** Whether a call is for a strong table, and whether it can change anything. */
type Traits = { readonly needsOwner?: true; readonly writes?: true; readonly freesOthers?: true };

/** Takes a request, unchanged, to an owner. What only its origin may decide, such as a new stamp, goes back there. */
class Relay<Request, Reply> extends Operation<Reply, Reply> {
  constructor(
    session: Session,
    position: Position,
    private readonly call: Call<Request, Reply>,
    private readonly request: Request,
    protected override readonly needsOwner = false,
    override readonly writes = false,
    readonly freesOthers = false,
  ) {
    super(session, position);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, this.call, this.request, this);
  }

  protected handle(reply: Reply): void {
    this.finish(relayable(this.call, reply, this.mayHaveHappened));
  }

  protected override retry(error: RingletError, from: PeerId): void {
    if (error.code !== "stale-map") super.retry(error, from);
    else {
      // The request itself may be out of date, as when it names an index that is gone, so its origin must hear of this.
      this.session.connection.refreshSoon(from);
      this.abandon(error);
    }
  }
}

class RelayedGet extends Get<GetReply> {
  protected handle(reply: GetReply): void {
    this.finish(reply);
  }
}

/** Answers clients' calls from the cluster. The peers judge each by the token that `session` was opened with. */
export function relayingTo(session: Session): Handlers {
  const handlers = new Handlers();
  const serve = <Request, Reply>(call: Call<Request, Reply>, plan: (request: Request) => Runnable<Reply>): void =>
    handlers.on(call, (request, caller, { remoteEpoch }) => {
      const run = (): Promise<Reply> => (session.map.epoch < remoteEpoch ? staleMap() : plan(request).run(staleMap));
      // By an older map than the caller's, a new table would be missing, and changed options would not apply.
      answerWith(session.map.epoch < remoteEpoch ? session.refreshAnew().then(run) : run(), caller);
    });
  const relay = <Request extends Addressed, Reply>(
    call: Call<Request, Reply>,
    { needsOwner, writes, freesOthers }: Traits = {},
  ): void =>
    serve(call, (request) => new Relay(session, request.position, call, request, needsOwner, writes, freesOthers));

  serve(getCall, (request) => new RelayedGet(session, request.position, request));
  relay(putCall, { writes: true });
  relay(addConflictsCall, { writes: true });
  relay(pageCall);
  relay(strongGetCall, { needsOwner: true });
  relay(changeItemCall, { needsOwner: true, writes: true });
  relay(commandCall, { needsOwner: true, writes: true });
  relay(lookCall, { needsOwner: true });
  relay(prepareCall, { needsOwner: true });
  relay(releaseCall, { needsOwner: true, freesOthers: true });
  relay(commitCall, { needsOwner: true, writes: true, freesOthers: true });
  relay(readHeadCall, { needsOwner: true });
  relay(readPageCall, { needsOwner: true });
  relay(strongPageCall, { needsOwner: true });
  serve(
    searchCall,
    (search) => new Relay(session, (search.within?.[0] ?? tableSpan(search.table)).start, searchCall, search),
  );
  serve(countCall, (request) => new Relay(session, tableSpan(request.table).start, countCall, request));
  handlers.serve(topologyCall, async () => {
    await session.refreshAnew();
    return session.topology;
  });
  handlers.fallback = (code) => passThrough(session, code);
  return handlers;
}

/**
 * Every other call of a client's is safe to repeat and suits any peer. One with a rule is decoded, to be judged and
 * logged here. Any other passes as bytes, though not for a narrow token.
 */
function passThrough(session: Session, code: number): Registration {
  const known = RULES.get(code)?.call ?? { ...OPAQUE_CALL, code, name: `call ${code}` };
  const call: Call<unknown, unknown> = { ...known, timeoutMs: TIMEOUT_MS.relay };
  return {
    call,
    requests: 0,
    // A signal means something only on its own link. No peer would answer it, and a stop would wait out the timeout.
    handler: (request, caller) =>
      call.isSignal ? caller.reply(undefined) : answerWith(session.ask(call, request), caller),
  };
}
