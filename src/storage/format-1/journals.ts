// Format 1's journals have the frames of `frame.ts`, with entries alone inside.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { nameOf, numbersOf } from "../files.js";
import { FRAME_HEADER_BYTES, framesIn } from "../frame.js";
import { damaged } from "./damaged.js";
import { type Entry, entriesIn } from "./entries.js";

/** How much of the journal the base has. */
export interface Checkpoint {
  /** The first file that it may lack anything of. */
  readonly file: number;
  readonly isPartlyFlushed: boolean;
}

export interface OldJournal {
  readonly file: number;
  readonly path: string;
  readonly bytes: number;
  readonly isLast: boolean;
}

/** The files that the base may lack anything of, in order. */
export function unflushedJournals(folder: string, names: string[], checkpoint: Checkpoint | undefined): OldJournal[] {
  const found = numbersOf("journal", names);
  if (!checkpoint && found.length === 0) return [];
  const first = checkpoint?.file ?? 1;
  // A flush began only once the next file had a frame.
  const last = Math.max(checkpoint?.isPartlyFlushed ? first + 1 : first, ...found);
  const journals: OldJournal[] = [];
  for (let file = first; file <= last; file++) {
    const path = join(folder, nameOf("journal", file));
    if (!found.includes(file)) {
      throw damaged(path, checkpoint ? "is missing" : "is missing, or else the base that took its writes is lost");
    }
    journals.push({ file, path, bytes: statSync(path).size, isLast: file === last });
  }
  return journals;
}

/** A frame was begun only when the one before it was synced, so a bad one is a torn write only if nothing follows it. */
export function* framesOf({ file, path, isLast }: OldJournal): Generator<{ entries: Entry[]; bytes: number }> {
  const journal = readFileSync(path);
  let end = 0;
  for (const { offset, bytes } of framesIn(journal, file)) {
    if (offset !== end) throw damaged(path, `is damaged at offset ${end}`);
    if (!bytes) continue;
    yield { entries: entriesIn(bytes.subarray(FRAME_HEADER_BYTES)), bytes: bytes.length };
    end += bytes.length;
  }
  if (end < journal.length && !isLast) throw damaged(path, `is damaged at offset ${end}`);
}
