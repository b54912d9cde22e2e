import { hasCode, RingletError } from "../../base/errors.js";
import { planCall, previewRecoveryCall } from "../../protocol/operator.js";
import { createIndexCall, createTableCall } from "../../protocol/tables.js";
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { Call, Waiter } from "../../transport/call.js";
import type { Access, Role } from "../../transport/network.js";
import { notAllowed } from "../../transport/roles.js";
import type { Audit } from "./audit.js";
import { covers, type Grant, isNarrow, namespaceOf } from "./grant.js";
import { Rights } from "./rights.js";
import { RULES } from "./rules.js";

const STARTING = new RingletError("unavailable", "The peer is still starting");
const ONLY_LOOKING = [planCall.code, previewRecoveryCall.code];
/** Applications make these too, at every start. They are orders only from an operator. */
const CREATING = [createTableCall.code, createIndexCall.code];

/** Holds one token to its grant, on every link that was opened with it. */
export class Guard implements Access {
  readonly role: Role;
  readonly namespace: string | undefined;
  screensCalls: boolean;
  private isRevoked = false;
  private rights: Rights | undefined = undefined;

  constructor(
    public grant: Grant,
    private readonly audit: Audit,
    private readonly currentMap: () => ClusterMap | undefined,
  ) {
    this.role = grant.role;
    this.namespace = namespaceOf(grant);
    this.screensCalls = isNarrow(grant) || grant.role !== "client";
  }

  /** Gives whether its links can go on under `grant`. They were told the namespace as they opened, and only then. */
  widenTo(grant: Grant): boolean {
    if (!covers(grant, this.grant) || (namespaceOf(grant) ?? this.namespace) !== this.namespace) return false;
    this.grant = grant;
    this.rights = undefined;
    return true;
  }

  /** Closing a link takes a moment, and a long request makes many calls. None of those may pass from now on. */
  revoke(): void {
    this.isRevoked = true;
    this.screensCalls = true;
  }

  screen<Request, Reply>(
    call: Call<Request, Reply>,
    request: Request,
    caller: Waiter<Reply, void>,
  ): Waiter<Reply, void> {
    this.check(call, request);
    const { tables } = this.grant;
    const show = tables && RULES.get(call.code)?.show;
    if (!show) return caller;
    return { reply: (reply) => caller.reply(show(reply, tables) as Reply), fail: (error) => caller.fail(error) };
  }

  /** Throws unless the token may make this request. Logs a refusal, or an order. */
  check<Request>(call: Call<Request, unknown>, request: Request): void {
    const { grant } = this;
    try {
      if (this.isRevoked) throw new RingletError("unauthorized", `The ${grant.label} has been removed or changed`);
      if (call.audience === "admin" && grant.role === "client") throw notAllowed(call);
      if (isNarrow(grant)) this.checkRule(call, request);
    } catch (error) {
      if (hasCode(error, "unauthorized")) this.refused(call.name, error);
      throw error;
    }
    if (grant.role === "client") return;
    const isOrder = call.audience === "admin" ? !ONLY_LOOKING.includes(call.code) : CREATING.includes(call.code);
    if (isOrder) this.audit.ordered(grant, call.name, request);
  }

  refused(what: string, { message }: RingletError): void {
    this.audit.refused(this.grant, what, message);
  }

  private checkRule({ code, name }: { code: number; name: string }, request: unknown): void {
    const map = this.currentMap();
    if (!map) throw STARTING;
    if (this.rights?.map !== map) this.rights = new Rights(this.grant, this.namespace ?? "", map);
    const rule = RULES.get(code);
    if (!rule) throw this.rights.refusal(`has limits, and no rule opens ${name} to such a token`);
    rule.check(this.rights, request);
  }
}
