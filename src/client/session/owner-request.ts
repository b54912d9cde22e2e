import type { Addressed } from "../../protocol/items.js";
import type { PeerId } from "../../ring/cluster-map.js";
import type { Call } from "../../transport/call.js";
import { Operation } from "./operation.js";
import type { Session } from "./session.js";

/** One call to the owner of a position, whose reply is the result. It is never in doubt, unless a subclass `writes`. */
export class OwnerRequest<Request extends Addressed, Reply> extends Operation<Reply, Reply> {
  protected override readonly needsOwner = true;

  constructor(
    session: Session,
    private readonly call: Call<Request, Reply>,
    private readonly request: Request,
    readonly freesOthers = false,
  ) {
    super(session, request.position);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, this.call, this.request, this);
  }

  protected handle(reply: Reply): void {
    this.finish(reply);
  }
}
