// A deliverer's side of standing by: which standbys hold the notes of a page, and which of those they may drop.
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { claimNotesCall, type Held, notesDeliveredCall } from "../protocol/notes.js";
import { holdersOf, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import { isQuorum } from "../ring/quorum.js";
import type { RecentNote } from "./note-queue.js";

type Needs = Pick<Parts, "self" | "clock" | "maps" | "links" | "reach">;

export interface Claimed {
  readonly note: RecentNote;
  readonly range: Range;
  /** This peer, and the standbys that have made the same note. */
  holders: PeerId[];
  /** Whether a standby has answered that it has not. */
  isLacked: boolean;
}

/** The first replica in reach. Peers may disagree, which costs only a second write or a wait. */
export function delivererOf({ self, maps, reach }: Omit<Needs, "links">, { replicas }: Range): PeerId {
  if (!hasFeature(maps.current, STANDBYS)) return self;
  for (const peer of replicas) if (peer === self || reach.has(peer)) return peer;
  return self;
}

export class Claims {
  readonly page: Claimed[];
  private readonly answers = new Map<PeerId, Held>();
  /** Whether the standbys made their notes, and answered, under the map that has `table`. */
  private isCurrent = true;

  /** `epoch` is that of the map that has `table`. */
  constructor(
    private readonly parts: Needs,
    table: Table,
    private readonly index: number,
    private readonly epoch: number,
    notes: readonly RecentNote[],
  ) {
    this.page = notes.map((note) => ({
      note,
      range: rangeAt(table, note.item),
      holders: [parts.self],
      isLacked: false,
    }));
  }

  /** A standby that is slow to answer is not waited for, and keeps its notes. */
  async ask(): Promise<void> {
    const { self, maps, reach } = this.parts;
    if (!hasFeature(maps.current, STANDBYS)) return;
    const shares = new Map<PeerId, Claimed[]>();
    for (const claimed of this.page) {
      for (const peer of holdersOf(claimed.range)) {
        if (peer !== self && !shares.get(peer)?.push(claimed)) shares.set(peer, [claimed]);
      }
    }
    await Promise.all([...shares].map(([peer, share]) => reach.has(peer) && this.askOne(peer, share)));
  }

  /**
   * A standby that gets its late copy after the claim has to deliver the note again, by the slow way. So the page ends
   * before the first young note that one lacks. Skipping only that note could write an entry after its deletion.
   */
  cutAtLateCopy(): void {
    const bornBy = this.parts.clock.elapsed() - REPAIR_MS.indexLateCopy;
    const first = this.page.findIndex(({ note, isLacked }) => isLacked && note.share.bundle.born > bornBy);
    if (first >= 0) this.page.length = first;
  }

  /** A majority that made one note under one map has held one record. So it has answered as a read of the item would. */
  isAgreed({ note, range, holders }: Claimed): boolean {
    const isCurrent = this.isCurrent && note.share.bundle.epoch === this.epoch;
    return note.isWhole && isCurrent && isQuorum(range, undefined, holders);
  }

  /** Tells their holders that these notes were handled. One that does not hear of it delivers them itself. */
  release(handled: readonly Claimed[]): void {
    const { self: deliverer, links } = this.parts;
    for (const [peer, { mark }] of this.answers) {
      const ids = handled.filter(({ holders }) => holders.includes(peer)).map(({ note }) => note.id);
      if (ids.length > 0)
        links.ask(peer, notesDeliveredCall, { index: this.index, deliverer, mark, ids }).catch(() => {});
    }
  }

  private async askOne(peer: PeerId, share: readonly Claimed[]): Promise<void> {
    const { self: deliverer, clock, links } = this.parts;
    const ageMs = Math.ceil(clock.elapsed() - (this.page[0] as Claimed).note.share.bundle.born);
    const claim = { index: this.index, deliverer, epoch: this.epoch, ageMs, ids: share.map(({ note }) => note.id) };
    const answer = await new Promise<Held | undefined>((reply) => {
      const none = (): void => reply(undefined);
      links.call(peer, claimNotesCall, claim, { reply, fail: none, slow: none });
    });
    if (!answer) return;
    this.answers.set(peer, answer);
    this.isCurrent &&= answer.isCurrent;
    for (let at = 0; at < share.length; at++) {
      const claimed = share[at] as Claimed;
      if (answer.held[at] === 1) claimed.holders.push(peer);
      else claimed.isLacked = true;
    }
  }
}
