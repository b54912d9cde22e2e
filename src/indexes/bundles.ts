// A bundle is one record that lists the entries noted in one frame of the journal. A record for each note would cost
// every replica a lookup, a write and a deletion marker, which is more than the put itself.
import { Reader, Writer } from "../base/bytes.js";
import type { Parts } from "../forwarding/parts.js";
import { NEVER } from "../model/content.js";
import { bundleSpan } from "../model/key-space.js";
import { contentsOf, encodeOverwrite, type StoredItem } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import { numberBytes } from "../ring/ordered-bytes.js";
import { isEmpty, type Position, remainderOf } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import type { Noted } from "./noted.js";

export function bundlePosition(index: number, boot: number, firstNote: number): Position {
  return bundleSpan(index).start + numberBytes(boot) + numberBytes(firstNote);
}

export function encodeBundle(position: Position, notes: readonly Noted[]): StoredItem {
  const writer = new Writer(64 * notes.length);
  for (const { entry } of notes) writer.latin1(entry);
  const content = { kind: "binary", expiresAt: NEVER, bytes: writer.finish() } as const;
  return { position, record: encodeOverwrite({ time: 1, origin: 0 }, content) };
}

/** Files the notes that earlier runs of this peer left in bundles. Some may have been handled, which does no harm. */
export async function fileOldBundles(
  parts: Pick<Parts, "store" | "clock">,
  notes: { readonly boot: number; file(entries: readonly Position[]): Promise<void> },
  index: number,
): Promise<void> {
  const { store } = parts;
  const own = bundleSpan(index).start + numberBytes(notes.boot);
  for (let left = bundleSpan(index); !isEmpty(left); ) {
    if (store.isTurnSpent) await store.freshTurn();
    const { items, covered } = pageOf(store, left);
    left = remainderOf(left, covered, false);
    const old = items.filter(({ position }) => !position.startsWith(own));
    await notes.file(old.flatMap(entriesIn));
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

function entriesIn({ record }: StoredItem): Position[] {
  const entries: Position[] = [];
  for (const { bytes } of contentsOf(record)) {
    for (const reader = new Reader(bytes); reader.remaining > 0; ) entries.push(reader.latin1());
  }
  return entries;
}
