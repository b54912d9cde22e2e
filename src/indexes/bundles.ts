// A bundle is one record that lists what was noted in one frame of the journal. A record for each note would cost
// every replica a lookup, a write and a deletion marker, which is more than the put itself.
// It has two zero bytes, and then for each note the item, whether it is whole (u8), and the gained and the lost terms,
// each list behind its length (u8). Without the zeros, it is a run of entries. Every string has a u16 length in front.
import { Writer } from "../base/bytes.js";
import type { Parts } from "../forwarding/parts.js";
import { NEVER } from "../model/content.js";
import { bundleSpan } from "../model/key-space.js";
import { contentsOf, encodeOverwrite, type RecordBytes } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import type { Index } from "../ring/cluster-map.js";
import { numberBytes } from "../ring/ordered-bytes.js";
import { isEmpty, type Position, remainderOf } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { entriesOf, type Note } from "./noted.js";

/** A write that changes more terms makes several notes. */
export const MAX_NOTE_TERMS = 64;
const OPENING = "\0\0";

export function bundlePosition(index: number, boot: number, number: number): Position {
  return bundleSpan(index).start + numberBytes(boot) + numberBytes(number);
}

export function startBundle(): Writer {
  return new Writer(1024).latin1("");
}

export function writeNote(writer: Writer, { item, isWhole, gained, lost }: Note): void {
  writer.latin1(item).u8(Number(isWhole)).u8(gained.length);
  for (const term of gained) writer.latin1(term);
  writer.u8(lost.length);
  for (const term of lost) writer.latin1(term);
}

export function encodeBundle(bytes: Buffer): RecordBytes {
  return encodeOverwrite({ time: 1, origin: 0 }, { kind: "binary", expiresAt: NEVER, bytes });
}

/** Reads a bundle's bytes from a string, of which a part costs far less than one of a buffer. */
export class BundleReader {
  constructor(
    private readonly text: string,
    public offset = 0,
  ) {}

  note(): Omit<Note, "id" | "time"> {
    const item = this.string();
    return { item, isWhole: this.byte() === 1, gained: this.terms(), lost: this.terms() };
  }

  /** All of them, in either format. */
  entries(index: Index): Position[] {
    const hasNotes = this.text.startsWith(OPENING);
    const entries: Position[] = [];
    for (this.offset = hasNotes ? OPENING.length : 0; this.offset < this.text.length; ) {
      entries.push(...(hasNotes ? entriesOf(index, this.note()) : [this.string()]));
    }
    return entries;
  }

  private terms(): string[] {
    const terms = new Array<string>(this.byte());
    for (let at = 0; at < terms.length; at++) terms[at] = this.string();
    return terms;
  }

  private string(): string {
    const length = this.byte() * 256 + this.byte();
    this.offset += length;
    return this.text.slice(this.offset - length, this.offset);
  }

  private byte(): number {
    return this.text.charCodeAt(this.offset++);
  }
}

/** Files the notes that earlier runs of this peer left in bundles. Some may have been handled, which does no harm. */
export async function fileOldBundles(
  parts: Pick<Parts, "store" | "clock">,
  notes: { readonly boot: number; file(entries: readonly Position[]): Promise<void> },
  index: Index,
): Promise<void> {
  const { store } = parts;
  const own = bundleSpan(index.id).start + numberBytes(notes.boot);
  for (let left = bundleSpan(index.id); !isEmpty(left); ) {
    if (store.isTurnSpent) await store.freshTurn();
    const { items, covered } = pageOf(store, left);
    left = remainderOf(left, covered, false);
    const old = items.filter(({ position }) => !position.startsWith(own));
    const contents = old.flatMap(({ record }) => contentsOf(record));
    await notes.file(contents.flatMap(({ bytes }) => new BundleReader(bytes.toString("latin1")).entries(index)));
    await dropBundles(parts, old);
  }
}

export function dropBundles(
  parts: Pick<Parts, "store" | "clock">,
  bundles: readonly { readonly position: Position }[],
): Promise<void> {
  return changeEach(
    parts,
    bundles,
    () =>
      ({ position }) =>
        parts.store.addDerived([[position, undefined]]),
  );
}
