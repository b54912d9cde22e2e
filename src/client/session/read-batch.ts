import type { Reader } from "../../base/bytes.js";
import { isTransient, type RingletError } from "../../base/errors.js";
import type { RecordBytes } from "../../model/record.js";
import { Copies, type copiesCall, DECLINED } from "../../protocol/copies.js";
import type { GetReply } from "../../protocol/items.js";
import type { PeerId } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import type { Link } from "../../transport/link.js";
import type { Found } from "./reading.js";
import type { Batch } from "./waves.js";

/** Gets exactly one of `reply`, `fail`, `differs` and `needsCoordinator`. */
export interface DirectReader extends Waiter<GetReply> {
  differs(): void;
  needsCoordinator(): void;
}

/** The reads that one replica is asked about in one call. */
export class ReadBatch implements Batch, Waiter<Buffer> {
  readonly wanting: Comparison[] = [];
  readonly checking: Comparison[] = [];

  constructor(
    private readonly link: Link,
    private readonly epoch: number,
    private readonly call: typeof copiesCall,
  ) {}

  send(): void {
    const { epoch, wanting, checking } = this;
    this.link.call(this.call, { epoch, wanted: wanting.map(positionOf), checked: checking.map(positionOf) }, this);
  }

  reply(bytes: Buffer, from: PeerId): void {
    const copies = new Copies(bytes);
    for (const comparison of this.wanting) comparison.takeRecord(copies, from);
    for (const comparison of this.checking) comparison.take(copies.next(), from);
  }

  fail(error: RingletError, from: PeerId): void {
    for (const comparison of [...this.wanting, ...this.checking]) {
      // A batch may be refused over another key, or by a release that lacks the call. So a coordinator decides each read.
      if (isTransient(error)) comparison.fail(error, from);
      else comparison.take(DECLINED, from);
    }
  }

  slow(from: PeerId): void {
    for (const comparison of [...this.wanting, ...this.checking]) comparison.slow(from);
  }
}

function positionOf({ position }: Comparison): Position {
  return position;
}

/** One read's answers so far. Once they agree, it is the reply, whose record stays in the frame that brought it. */
export class Comparison implements Found {
  readonly basis = "quorum";
  private digest = DECLINED;
  private copies!: Copies;
  private start = 0;
  private end = 0;

  constructor(
    private readonly reader: DirectReader,
    readonly position: Position,
    /** 0 once it has ended. */
    private awaited: number,
  ) {}

  get now(): number {
    return this.copies.now;
  }

  get record(): RecordBytes | undefined {
    return this.end > this.start ? this.openRecord().rest() : undefined;
  }

  get recordBytes(): number {
    return this.end - this.start;
  }

  openRecord(): Reader {
    return this.copies.recordAt(this.start, this.end);
  }

  takeRecord(copies: Copies, from: PeerId): void {
    const digest = copies.next();
    this.copies = copies;
    this.start = copies.start;
    this.end = copies.end;
    this.take(digest, from);
  }

  take(digest: number, from: PeerId): void {
    if (this.awaited === 0) return;
    if (this.digest === DECLINED) this.digest = digest;
    if (digest === DECLINED || digest !== this.digest) {
      this.awaited = 0;
      if (digest === DECLINED) this.reader.needsCoordinator();
      else this.reader.differs();
    } else if (--this.awaited === 0) this.reader.reply(this, from);
  }

  fail(error: RingletError, from: PeerId): void {
    if (this.awaited === 0) return;
    this.awaited = 0;
    this.reader.fail(error, from);
  }

  slow(from: PeerId): void {
    if (this.awaited > 0) this.reader.slow?.(from);
  }
}
