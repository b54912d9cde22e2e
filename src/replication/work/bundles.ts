// Nearly every change leaves its record within a second. A note for each would cost every replica two lookups, a write and
// a deletion marker, so one bundle lists all the records that a frame of the journal leaves with changes and no other work.
import { Reader, Writer } from "../../base/bytes.js";
import type { Parts } from "../../forwarding/parts.js";
import { NEVER } from "../../model/content.js";
import { NOTE_PREFIX, NOTE_SPAN } from "../../model/key-space.js";
import { contentsOf, encodeOverwrite, type RecordBytes, type StoredItem } from "../../model/record.js";
import { numberAt, numberBytes } from "../../ring/ordered-bytes.js";
import type { Position, Span } from "../../ring/position.js";

/** Above the notes of every due time. */
export const BUNDLE_SPAN: Span = { start: `${NOTE_PREFIX}\xff`, end: NOTE_SPAN.end };

/** All of a bundle's records may have to be given notes in one turn. */
const MAX_LISTED = 256;

export interface Listed {
  readonly position: Position;
  /** That of the record, which rises with each write. */
  readonly time: number;
}

export function listedIn(bundle: RecordBytes): Listed[] {
  const listed: Listed[] = [];
  for (const { bytes } of contentsOf(bundle)) {
    const reader = new Reader(bytes);
    while (reader.remaining > 0) listed.push({ position: reader.latin1(), time: reader.f64() });
  }
  return listed;
}

/** Writes bundles. Each lies after all earlier ones, so a scan cannot miss a record that moves on to a later one. */
export class Bundles {
  /** The lists of the journal's open frame. */
  private filling: Writer[] | undefined = undefined;
  private room = 0;
  private made = 0;
  /** Begins the names of this run's bundles. */
  private readonly prefix: Position;

  constructor(private readonly parts: Pick<Parts, "store" | "clock">) {
    const { start } = BUNDLE_SPAN;
    const [last] = parts.store.unguarded.scan(BUNDLE_SPAN, { limit: 1, reverse: true });
    // The clock may have been put back since the last run.
    const lastRun = last ? numberAt(last.position, start.length) : 0;
    this.prefix = start + numberBytes(Math.max(lastRun + 1, Math.floor(parts.clock.now())));
  }

  /** Call it in the turn of the record's write. */
  add(position: Position, time: number): void {
    const lists = this.filling ?? this.joinFrame();
    if (this.room === 0) {
      lists.push(new Writer(1024));
      this.room = MAX_LISTED;
    }
    this.room--;
    (lists.at(-1) as Writer).latin1(position).f64(time);
  }

  /** The bundles share a frame with their records, so a crash keeps both or neither. */
  private joinFrame(): Writer[] {
    const lists: Writer[] = [];
    const leave = (): void => {
      if (this.filling === lists) this.filling = undefined;
    };
    const items = (): StoredItem[] => {
      leave();
      return lists.map((list) => this.encode(list.finish()));
    };
    this.parts.store.endFrameWith({ items, durable() {}, lost: leave });
    this.filling = lists;
    this.room = 0;
    return lists;
  }

  /** Like a note, it is stamped with the wall time of its making. */
  private encode(bytes: Buffer): StoredItem {
    const stamp = { time: Math.max(0, Math.floor(this.parts.clock.now())), origin: 0 };
    const record = encodeOverwrite(stamp, { kind: "binary", expiresAt: NEVER, bytes });
    return { position: this.prefix + numberBytes(++this.made), record };
  }
}
