import { hash } from "node:crypto";
import { Writer } from "../../base/bytes.js";
import { RingletError } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { ANY_VERSION, type Command, commandOf, isBasic } from "../../model/command.js";
import type { Condition } from "../../model/condition.js";
import { writeCondition } from "../../model/condition-format.js";
import { NO_ENTRIES } from "../../model/context.js";
import type { Stamp } from "../../model/stamp.js";
import { DELETED } from "../../model/strong-record.js";
import { decodeVersion, encodeVersion } from "../../model/version-token.js";
import { compileWhere, type Where } from "../../model/where.js";
import {
  type Answer,
  type CommandReply,
  changeItemCall,
  commandCall,
  EVERY_STAMP,
  type StrongReading,
  strongGetCall,
} from "../../protocol/strong-items.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { COMMANDS, hasFeature } from "../../ring/features.js";
import type { Key } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import { requireFeature } from "../upgrade.js";
import { blame } from "./blame.js";
import { failureOf } from "./command-failures.js";
import { Operation } from "./operation.js";
import type { Reading, WriteResult } from "./quorum-operations.js";
import type { Session } from "./session.js";

export class StrongRead<Outcome> extends Operation<StrongReading, Outcome> {
  protected override readonly needsOwner = true;

  constructor(
    session: Session,
    position: Position,
    private readonly present: (reading: Reading) => Outcome,
    private readonly withVersion = true,
  ) {
    super(session, position);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, strongGetCall, { position: this.position, hops: 0 }, this);
  }

  protected handle({ version, content }: StrongReading): void {
    const contents = content.kind === "tombstone" ? [] : [content];
    const token = this.withVersion ? versionToken(this.session, version, this.position) : "";
    this.finish(this.present({ contents, version: token, basis: "quorum" }));
  }
}

/** A command as its caller has it, with the version still a token. */
export interface CommandIntent extends Pick<Command, "change">, Partial<Omit<Command, "change" | "expected">> {
  readonly ifVersion?: string | undefined;
  readonly ifAbsent?: boolean | undefined;
  readonly idempotencyKey?: string | undefined;
  /** In place of `idempotencyKey`, from a caller that names every write. See `CommandRequest`. */
  readonly invocation?: string | undefined;
  readonly retrySince?: number | undefined;
  /** The size of a patch. */
  readonly bytes?: number;
  /** Whether a refusal is presented too, for a caller that has its own words for it. */
  readonly everyOutcome?: boolean;
  /** `false` spares a caller that shows no versions the encoding of one. */
  readonly withVersion?: boolean;
}

export class StrongCommand<Outcome> extends Operation<CommandReply, Outcome> {
  override readonly writes = true;
  protected override readonly needsOwner = true;
  private stamp: Stamp | undefined = undefined;
  private readonly command: Command;
  private readonly call: typeof commandCall;
  private readonly idempotency: number;
  private readonly isInvocation: boolean;
  private readonly retrySince: number | undefined;
  private readonly everyOutcome: boolean;
  private readonly withVersion: boolean;

  constructor(
    session: Session,
    position: Position,
    intent: CommandIntent,
    private readonly present: (answer: Answer, version: string) => Outcome,
  ) {
    super(session, position);
    const { change, invocation, idempotencyKey = invocation } = intent;
    this.isInvocation = invocation !== undefined;
    this.retrySince = intent.retrySince;
    this.bytes = change.kind === "put" ? change.content.bytes.length : (intent.bytes ?? 0);
    this.command = commandFor(session, position, intent);
    this.everyOutcome = intent.everyOutcome ?? false;
    this.withVersion = intent.withVersion ?? true;
    this.call = isBasic(this.command) && !this.isInvocation ? changeItemCall : commandCall;
    this.idempotency =
      idempotencyKey === undefined ? 0 : hashOfKey(invocation ?? Buffer.from(idempotencyKey, "utf16le"));
  }

  override run(restart: () => Promise<Outcome>, table?: string, key?: Key): Promise<Outcome> {
    const { session } = this;
    if (this.call === changeItemCall || hasFeature(session.map, COMMANDS)) return super.run(restart, table, key);
    const result = session.track(() => requireFeature(session, COMMANDS).then(() => super.run(restart, table, key)));
    return key === undefined ? result : result.catch((error: unknown) => blame(error, { table, key }));
  }

  protected send(peer: PeerId): void {
    const { session, position, idempotency, isInvocation, retrySince, command } = this;
    const stamp = this.stamp ?? this.restamp(this.range.mark);
    const settledThrough = session.settledThrough();
    const request = { position, hops: 0, stamp, settledThrough, idempotency, isInvocation, retrySince, command };
    session.links.call(peer, this.call, request, this);
  }

  protected handle(reply: CommandReply): void {
    if (reply.outcome === "forgotten") {
      if (reply.through === EVERY_STAMP) {
        const message =
          "An earlier attempt may have taken effect, and the item has been too busy to remember: read it to see";
        // The owner has answered, so the pacer must not count this against the cluster.
        this.end();
        this.reject(new RingletError("outcome-unknown", message));
        return;
      }
      // Under a new stamp it would be a new operation, and the old one may have had its effect.
      if (this.mayHaveHappened) throw new RingletError("unavailable", "The owner has forgotten the request");
      this.restamp(reply.through);
      this.again();
      return;
    }
    const version = this.withVersion ? versionToken(this.session, reply.version, this.position) : "";
    const isAnswer =
      reply.outcome === "done" || (reply.outcome === "not-found" && this.command.change.kind === "touch");
    if (isAnswer || this.everyOutcome) this.finish(this.present(reply, version));
    else this.failForCertain(failureOf(this.command, reply, version));
  }

  protected override onEnd(): void {
    if (this.stamp) this.session.unsettled.delete(this.stamp.time);
  }

  private restamp(aboveTime: number): Stamp {
    this.onEnd();
    this.stamp = this.session.stamper.next(aboveTime);
    this.session.unsettled.add(this.stamp.time);
    return this.stamp;
  }
}

export function commandFor({ map }: Session, position: Position, intent: CommandIntent): Command {
  const { change, condition, ttlMs, initialTtlMs, returnsValue, returnsOld, returnsUnmet, rules } = intent;
  const { ifVersion, ifAbsent } = intent;
  if (ifVersion !== undefined && ifAbsent) throw new RingletError("invalid", "Give ifVersion or ifAbsent, not both");
  let expected = ifAbsent ? 0 : ANY_VERSION;
  if (ifVersion !== undefined) expected = decodeVersion(ifVersion, position, map.cluster).floor.time;
  return commandOf(change, { expected, condition, ttlMs, initialTtlMs, returnsValue, returnsOld, returnsUnmet, rules });
}

export function conditionOf(where: Where | undefined): Condition | undefined {
  if (where === undefined) return undefined;
  const condition = compileWhere(where);
  const writer = new Writer();
  writeCondition(writer, condition);
  if (writer.length <= MAX_VALUE_BYTES) return condition;
  throw new RingletError("too-large", "The condition is over the limit of 1 MiB");
}

/** Of a put or a delete. */
export function writeResultOf({ number }: Answer, version: string): WriteResult {
  return number === 0 ? { version } : { version, existed: number === DELETED.item };
}

export function versionToken({ map }: Session, time: number, position: Position): string {
  return encodeVersion({ floor: { time, origin: 0 }, vector: NO_ENTRIES, dots: NO_ENTRIES }, position, map.cluster);
}

/** Origins' ids are below 2^52, so a hash from there up cannot be taken for one. */
function hashOfKey(key: string | Buffer): number {
  return 2 ** 52 + Number.parseInt(hash("sha256", key).slice(0, 13), 16);
}
