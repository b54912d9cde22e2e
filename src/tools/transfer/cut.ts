import { nextTurn, type Timer } from "../../base/clock.js";
import { defined, hasCode } from "../../base/errors.js";
import { CUT_MS } from "../../base/timings.js";
import { userTablesOf } from "../../client/descriptions.js";
import type { Session } from "../../client/session/session.js";
import type { RecordBytes, StoredItem } from "../../model/record.js";
import { type CutPage, leaseCutCall, type TakenCut, takeCutCall } from "../../protocol/cuts.js";
import {
  type ClusterMap,
  memberById,
  type PeerId,
  type Range,
  rangeAt,
  type Table,
  tableAt,
} from "../../ring/cluster-map.js";
import { type Position, type Span, spanAt, tableSpan } from "../../ring/position.js";
import { majority } from "../../ring/quorum.js";
import { sourcesNeeded } from "../../ring/sources.js";
import { cutFailed, readCutPage } from "./cut-page.js";

/** Every table as it was when one epoch began, read from the snapshots that the replicas pinned then. */
export class Cut {
  /** That of the cut. Later splits, moves and drops do not touch the pins, so no read goes by a later one. */
  readonly map: ClusterMap;
  /** The wall time of each pin. A peer that pins later may hold writes begun long after the cut, and is never asked. */
  private readonly pins: ReadonlyMap<PeerId, number>;
  private readonly records = new Map<Position, Promise<RecordBytes | undefined>>();
  private readonly ticket: string;
  private renewal: Timer | undefined = undefined;

  static async take(session: Session): Promise<Cut> {
    const taken = await session.view(takeCutCall).catch((error: unknown) => {
      throw hasCode(error, "unavailable") ? cutFailed(error.message) : error;
    });
    return new Cut(session, taken);
  }

  private constructor(
    private readonly session: Session,
    { map, pins, ticket }: TakenCut,
  ) {
    this.map = map;
    this.ticket = ticket;
    this.pins = new Map(pins.map(({ peer, time }) => [peer, time]));
    this.renewLater();
  }

  /**
   * The one wall time by which expiry is judged. A majority of each range's replicas had reached it, so one fast clock
   * hides nothing. Throws if some range of the user's tables has too few pins.
   */
  time(): number {
    const reachedIn = (range: Range): number => {
      const times = this.sourcesOf(range).peers.map((peer) => this.pins.get(peer) as number);
      return times.sort((a, b) => b - a)[majority(range.replicas.length) - 1] as number;
    };
    const ranges = userTablesOf(this.map).flatMap(({ ring }) => ring);
    return ranges.reduce((time, range) => Math.min(time, reachedIn(range)), Number.POSITIVE_INFINITY);
  }

  /** Every record of a table in order, tombstones too. The next page is fetched while the caller takes this one. */
  async *pages({ id }: Table): AsyncGenerator<readonly StoredItem[]> {
    const { start, end } = tableSpan(id);
    for (let ahead: Promise<CutPage> | undefined = this.page({ start, end }); ahead; ) {
      const { items, covered }: CutPage = await ahead;
      ahead = covered.end < end ? this.page({ start: covered.end, end }) : undefined;
      // The caller may stop before it needs that page.
      ahead?.catch(() => {});
      // Requests leave at the end of a turn, so this one would otherwise wait until the caller had taken these records.
      if (ahead) await this.session.track(() => nextTurn(this.session.clock));
      yield items;
    }
  }

  /**
   * One record of any table, hidden or not. A write that was in flight may be in one majority's pins and not in
   * another's, so the first answer is kept: whatever rests on this record then agrees.
   */
  get(position: Position): Promise<RecordBytes | undefined> {
    const read = async (): Promise<RecordBytes | undefined> => {
      if (!tableAt(this.map, position)) return undefined;
      const record = (await this.page(spanAt(position))).items[0]?.record;
      // It borrows a frame, which may hold whole pages too.
      return record && Buffer.from(record);
    };
    if (!this.records.has(position)) this.records.set(position, read());
    return this.records.get(position) as Promise<RecordBytes | undefined>;
  }

  /** Never fails: a pin that is not told of this goes when its lease ends. */
  release(): Promise<void> {
    this.renewal?.cancel();
    return this.lease("release");
  }

  /** A slow reader of the backup may keep it from asking for a page for a long time. */
  private renewLater(): void {
    this.renewal = this.session.clock.after(CUT_MS.renew, () => {
      this.renewLater();
      void this.lease("renew");
    });
  }

  private lease(action: "renew" | "release"): Promise<void> {
    return this.session.ask(leaseCutCall, { epoch: this.map.epoch, ticket: this.ticket, action }).catch(() => {});
  }

  /** The first records of a span, within its first range. */
  private async page({ start, end }: Span): Promise<CutPage> {
    const range = rangeAt(defined(tableAt(this.map, start), "a table of the cut"), start);
    const span = { start, end: end < range.end ? end : range.end };
    return readCutPage(this.session, { epoch: this.map.epoch, span, ...this.sourcesOf(range) });
  }

  /** A moving range's newcomers may not have caught up, but every write is on a quorum of its old list. */
  private sourcesOf(range: Range): { peers: PeerId[]; needed: number } {
    const peers = range.replicas.filter((peer) => this.pins.has(peer));
    const needed = Math.max(majority(range.replicas.length), sourcesNeeded(this.map, range));
    if (peers.length >= needed) return { peers, needed };
    const missing = range.replicas.flatMap((peer) => (this.pins.has(peer) ? [] : memberById(this.map, peer)?.address));
    const need = `A range of ${tableAt(this.map, range.start)?.name} needs the snapshots of ${needed} replicas`;
    throw cutFailed(`${need}, and there is none from ${missing.join(", ")}`);
  }
}
