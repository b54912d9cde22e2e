import { MAX_LOOKUPS } from "../protocol/lookups.js";
import type { Position } from "../ring/position.js";
import { BundleReader, MAX_NOTE_TERMS } from "./bundles.js";
import type { Note } from "./noted.js";

/** A page's lost entries are looked up in one call, and its last note may bring it past these. */
const PAGE = { entries: MAX_LOOKUPS - MAX_NOTE_TERMS, bytes: 512 * 1024 };
/** In place of a dropped note's id. */
const DROPPED = 0.5;

export interface Bundle {
  readonly position: Position;
  readonly number: number;
  /** When it was made: by the wall clock, by the one that never goes back, and in which epoch. */
  readonly madeAt: number;
  readonly born: number;
  readonly epoch: number;
  /** Its bytes, once they are synced. */
  text: string;
  weight: number;
  /** How many of its shares have notes left. */
  shares: number;
}

/** The notes of one bundle that have the same deliverer. */
export class Share {
  readonly ids: number[] = [];
  readonly times: number[] = [];
  /** Where each lies in the bundle. */
  readonly starts: number[] = [];
  left = 0;

  constructor(readonly bundle: Bundle) {}

  add({ id, time }: Note, start: number): void {
    this.left = this.ids.push(id);
    this.times.push(time);
    this.starts.push(start);
  }
}

export interface RecentNote extends Note {
  readonly share: Share;
  readonly at: number;
}

/** The recent notes that one peer is to deliver, oldest first. */
export class NoteQueue {
  size = 0;
  private readonly shares = new Set<Share>();

  /** `onSpent` hears when one of the bundle's shares has no note left. */
  constructor(private readonly onSpent: (bundle: Bundle) => void) {}

  get oldest(): Bundle {
    const [first] = this.shares;
    return (first as Share).bundle;
  }

  push(share: Share): void {
    this.shares.add(share);
    this.size += share.left;
  }

  /** The first notes, up to the first bundle that is not due. */
  page(isDue: (bundle: Bundle) => boolean): RecentNote[] {
    const page: RecentNote[] = [];
    let [entries, bytes] = [0, 0];
    for (const share of this.shares) {
      const { bundle, ids, times, starts } = share;
      if (!isDue(bundle)) break;
      const reader = new BundleReader(bundle.text);
      for (let at = 0; at < ids.length; at++) {
        if (ids[at] === DROPPED) continue;
        if (entries >= PAGE.entries || bytes >= PAGE.bytes) return page;
        reader.offset = starts[at] as number;
        const { item, gained, lost, isWhole } = reader.note();
        page.push({ id: ids[at] as number, item, gained, lost, time: times[at] as number, isWhole, share, at });
        entries += gained.length + lost.length;
        bytes += reader.offset - (starts[at] as number) + (gained.length + lost.length) * item.length;
      }
    }
    return page;
  }

  /** Calls back for a note with each of these ids, if it has one, with the id's place in the list. */
  find(ids: readonly number[], found: (place: number, share: Share, at: number) => void): void {
    const places = new Map<number, number>();
    for (let place = 0; place < ids.length; place++) places.set(ids[place] as number, place);
    const isFound = new Uint8Array(ids.length);
    let left = places.size;
    for (const share of this.shares) {
      if (left === 0) return;
      for (let at = 0; at < share.ids.length; at++) {
        const id = share.ids[at] as number;
        const place = id === DROPPED ? undefined : places.get(id);
        if (place === undefined || isFound[place]) continue;
        isFound[place] = 1;
        left--;
        found(place, share, at);
      }
    }
  }

  drop(share: Share, at: number): void {
    if (share.ids[at] === DROPPED) return;
    share.ids[at] = DROPPED;
    this.size--;
    if (--share.left > 0) return;
    this.shares.delete(share);
    this.onSpent(share.bundle);
  }
}
