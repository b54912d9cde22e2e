// Most notes are only kept until another replica says that it has handled them. As objects in a map, each would cost
// every replica more than the put. So they stay in their bundle's bytes, and only a deliverer unpacks them.
import type { Writer } from "../base/bytes.js";
import type { Parts } from "../forwarding/parts.js";
import type { StoredItem } from "../model/record.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { bundlePosition, dropBundles, encodeBundle, startBundle, writeNote } from "./bundles.js";
import { type Bundle, NoteQueue, Share } from "./note-queue.js";
import type { Note } from "./noted.js";

/** What they take in memory, besides their bytes. */
const WEIGHTS = { note: 40, share: 600 };
/** Well below the limit on a record's value. */
const MAX_BUNDLE_BYTES = 256 * 1024;

/** What the notes of all indexes share. */
export interface Common {
  /** Names this run of the peer. */
  readonly boot: number;
  /** How many bundles and filed notes this run has made. */
  made: number;
  /** What is left for recent notes, in bytes of memory. */
  room: number;
  /** Hears when an index that had no recent notes has some. */
  onFirst(index: number): void;
}

interface Draft {
  readonly bundle: Bundle;
  readonly writer: Writer;
  readonly shares: Map<PeerId, Share>;
}

/** One index's notes in memory. A note shows only once its item's write is synced. */
export class RecentNotes {
  /** By the deliverer that each note's item had when it was written. None is empty. */
  readonly queues = new Map<PeerId, NoteQueue>();
  /** The number of the latest bundle that shows. */
  shown = 0;
  /** A bundle with this number or a lower one may have been overtaken by a filed note. */
  outdatedUpTo = 0;
  /** Those of the journal's open frame. */
  private filling: Draft[] | undefined;
  private readonly held = new Set<Bundle>();
  private readonly spent: Bundle[] = [];

  constructor(
    private readonly parts: Pick<Parts, "clock" | "store" | "maps">,
    private readonly notes: Common,
    private readonly index: number,
  ) {}

  get size(): number {
    return [...this.queues.values()].reduce((sum, { size }) => sum + size, 0);
  }

  /** The wall time of the oldest. */
  get since(): number {
    return Math.min(...Array.from(this.queues.values(), ({ oldest }) => oldest.madeAt));
  }

  /** The item's write must be in the open frame. */
  add(deliverer: PeerId, note: Note): void {
    const drafts = this.filling ?? this.joinFrame();
    if (drafts.length === 0 || (drafts.at(-1) as Draft).writer.length >= MAX_BUNDLE_BYTES) drafts.push(this.newDraft());
    const { bundle, writer, shares } = drafts[drafts.length - 1] as Draft;
    const start = writer.length;
    writeNote(writer, note);
    let weight = writer.length - start + WEIGHTS.note;
    let share = shares.get(deliverer);
    if (!share) {
      share = new Share(bundle);
      shares.set(deliverer, share);
      weight += WEIGHTS.share;
    }
    share.add(note, start);
    bundle.weight += weight;
    this.notes.room -= weight;
  }

  async dropSpentBundles(): Promise<void> {
    const bundles = [...this.spent];
    await dropBundles(this.parts, bundles);
    this.release(this.spent.splice(0, bundles.length));
  }

  close(): void {
    this.release([...this.held]);
  }

  private newDraft(): Draft {
    const { clock, maps } = this.parts;
    const number = ++this.notes.made;
    const position: Position = bundlePosition(this.index, this.notes.boot, number);
    const [madeAt, born, epoch] = [clock.now(), clock.elapsed(), maps.current.epoch];
    const bundle = { position, number, madeAt, born, epoch, text: "", weight: 0, shares: 0 };
    this.held.add(bundle);
    return { bundle, writer: startBundle(), shares: new Map() };
  }

  /** The bundles share a frame with their items, so a crash keeps both or neither. */
  private joinFrame(): Draft[] {
    const drafts: Draft[] = [];
    const leave = (): void => {
      if (this.filling === drafts) this.filling = undefined;
    };
    this.parts.store.endFrameWith({
      items(): StoredItem[] {
        leave();
        return drafts.map(({ bundle, writer }) => ({
          position: bundle.position,
          record: encodeBundle(writer.finish()),
        }));
      },
      durable: () => this.show(drafts),
      lost: () => {
        leave();
        this.release(drafts.map(({ bundle }) => bundle));
      },
    });
    this.filling = drafts;
    return drafts;
  }

  private show(drafts: readonly Draft[]): void {
    if (this.queues.size === 0) this.notes.onFirst(this.index);
    for (const { bundle, writer, shares } of drafts) {
      bundle.text = writer.finish().toString("latin1");
      bundle.shares = shares.size;
      this.shown = bundle.number;
      for (const [deliverer, share] of shares) this.queueOf(deliverer).push(share);
    }
  }

  private queueOf(deliverer: PeerId): NoteQueue {
    const queue: NoteQueue =
      this.queues.get(deliverer) ??
      new NoteQueue((bundle) => {
        if (queue.size === 0) this.queues.delete(deliverer);
        if (--bundle.shares === 0) this.spent.push(bundle);
      });
    this.queues.set(deliverer, queue);
    return queue;
  }

  private release(bundles: readonly Bundle[]): void {
    for (const bundle of bundles) if (this.held.delete(bundle)) this.notes.room += bundle.weight;
  }
}
