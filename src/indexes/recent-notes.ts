import type { Parts } from "../forwarding/parts.js";
import type { Position } from "../ring/position.js";
import { bundlePosition, dropBundles, encodeBundle } from "./bundles.js";
import type { TermChange } from "./noted.js";

/** What a note takes in memory, besides its entry. */
const NOTE_BYTES = 160;
/** Well below the limit on a record's value. */
const MAX_BUNDLE_BYTES = 256 * 1024;

interface Bundle {
  readonly position: Position;
  /** By the wall clock. */
  readonly madeAt: number;
  readonly epoch: number;
  readonly notes: RecentNote[];
  weight: number;
  /** How many of its notes are neither dropped nor replaced. */
  left: number;
}

export interface RecentNote extends TermChange {
  /** Its place among all the notes of this run. */
  readonly number: number;
  readonly bundle: Bundle;
}

/** What the notes of all indexes share. */
export interface Common {
  /** Names this run of the peer. */
  readonly boot: number;
  /** How many notes this run has made. */
  made: number;
  /** What is left for recent notes, in bytes of memory. */
  room: number;
  /** Hears when an index that had no recent notes has some. */
  onFirst(index: number): void;
}

export function weightOf(changes: readonly TermChange[]): number {
  return changes.reduce((sum, { entry }) => sum + entry.length + NOTE_BYTES, 0);
}

/** One index's notes in memory: the latest for each entry, oldest first, and only once its item's write is synced. */
export class RecentNotes {
  readonly byEntry = new Map<Position, RecentNote>();
  /** A note with this number or a lower one may have been overtaken by a filed note. */
  outdatedUpTo = 0;
  /** Those of the journal's open frame. */
  private filling: Bundle[] | undefined;
  private readonly held = new Set<Bundle>();
  private readonly spent: Bundle[] = [];

  constructor(
    private readonly parts: Pick<Parts, "clock" | "store" | "maps">,
    private readonly notes: Common,
    private readonly index: number,
  ) {}

  /** The item's write must be in the open frame. */
  add(changes: readonly TermChange[]): void {
    const { notes } = this;
    const bundles = this.filling ?? this.joinFrame();
    for (const { entry, item, isGain } of changes) {
      const number = ++notes.made;
      let bundle = bundles.at(-1);
      if (!bundle || bundle.weight >= MAX_BUNDLE_BYTES) {
        bundle = this.newBundle(number);
        bundles.push(bundle);
      }
      bundle.left = bundle.notes.push({ entry, item, isGain, number, bundle });
      bundle.weight += entry.length + NOTE_BYTES;
      notes.room -= entry.length + NOTE_BYTES;
    }
  }

  /** Returns false if the note was dropped or replaced before. */
  drop(note: RecentNote): boolean {
    if (this.byEntry.get(note.entry) !== note) return false;
    this.byEntry.delete(note.entry);
    if (--note.bundle.left === 0) this.spent.push(note.bundle);
    return true;
  }

  async dropSpentBundles(): Promise<void> {
    const bundles = [...this.spent];
    await dropBundles(this.parts, bundles);
    this.release(this.spent.splice(0, bundles.length));
  }

  close(): void {
    this.release([...this.held]);
  }

  private newBundle(firstNote: number): Bundle {
    const { clock, maps } = this.parts;
    const position = bundlePosition(this.index, this.notes.boot, firstNote);
    const bundle = { position, madeAt: clock.now(), epoch: maps.current.epoch, notes: [], weight: 0, left: 0 };
    this.held.add(bundle);
    return bundle;
  }

  /** The bundles share a frame with their items, so a crash keeps both or neither. */
  private joinFrame(): Bundle[] {
    const bundles: Bundle[] = [];
    const leave = (): void => {
      if (this.filling === bundles) this.filling = undefined;
    };
    this.parts.store.endFrameWith({
      items() {
        leave();
        return bundles.map(({ position, notes }) => encodeBundle(position, notes));
      },
      durable: () => this.show(bundles),
      lost: () => {
        leave();
        this.release(bundles);
      },
    });
    this.filling = bundles;
    return bundles;
  }

  private show(bundles: readonly Bundle[]): void {
    const { byEntry } = this;
    if (byEntry.size === 0) this.notes.onFirst(this.index);
    for (const { notes } of bundles) {
      for (const note of notes) {
        const earlier = byEntry.get(note.entry);
        if (earlier) this.drop(earlier);
        byEntry.set(note.entry, note);
      }
    }
  }

  private release(bundles: readonly Bundle[]): void {
    for (const bundle of bundles) if (this.held.delete(bundle)) this.notes.room += bundle.weight;
  }
}
