// Handling a page of notes: writing the entries of a global index that items have gained, and deleting those they lost.
import { RingletError } from "../base/errors.js";
import { readOperation } from "../client/session/dispatch.js";
import { Read, type Reading, Write } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import { documentIn } from "../model/document-text.js";
import { indexedBy } from "../model/indexed-values.js";
import { globalPrefix } from "../model/key-space.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { type Position, TABLE_ID_BYTES } from "../ring/position.js";
import type { Store } from "../storage/store.js";
import { documentsIn, NO_VALUE } from "./entries.js";
import type { EntryWrites } from "./entry-writes.js";
import { type Noted, termIn } from "./noted.js";
import type { Notes } from "./notes.js";

const MAJORITY = { quorum: undefined, sloppy: false };
/** An item with more terms than this has only the nearest two written again when it loses one. */
const MAX_BRIDGES = 8;
const WRITTEN = Promise.resolve();

const mapChanged = (): Promise<never> => Promise.reject(new RingletError("stale-map", "A table was dropped"));

export interface ByKind<Note> {
  readonly gained: Note[];
  readonly lost: Note[];
}

interface Means {
  readonly store: Store;
  readonly session: Session;
  readonly notes: Notes;
  readonly writes: EntryWrites;
}

/**
 * A gained entry is written even if it is there already. An entry is deleted only `after` a version that was read before
 * a majority was found without the term. So if the term comes later, one of that majority notes it, and the write that
 * follows makes a version that the delete does not cover, whoever crashes or leaves.
 */
export class Delivery {
  private readonly writes = new Map<Position, Promise<unknown>>();
  private readonly terms = new Map<Position, Promise<ReadonlySet<string>>>();

  constructor(
    private readonly means: Means,
    private readonly table: Table,
    private readonly index: Index,
  ) {}

  /** Resolves with the notes that it handled. */
  async run<Note extends Noted>({ gained, lost }: ByKind<Note>): Promise<ByKind<Note>> {
    const { session, writes } = this.means;
    // The entries to delete are read first, so that every write and every read of an item comes after.
    const read = ({ entry }: Noted): Promise<Reading> =>
      new Read(session, entry, MAJORITY, (reading) => reading).run(mapChanged);
    const entries = await Promise.allSettled(lost.map(read));
    const wanted = gained.map(({ entry }) => entry);
    const unwritten = new Set(await writes.write(session.stamper, wanted));
    if (lost.length > 0) for (const entry of wanted) if (!unwritten.has(entry)) this.writes.set(entry, WRITTEN);
    const gains = [...unwritten].map((entry) => {
      const write = this.write(entry, NO_VALUE);
      this.writes.set(entry, write);
      return write.then(() => unwritten.delete(entry));
    });
    const removed: Note[] = [];
    const losses = lost.map(async (noted, at) => {
      const entry = entries[at];
      if (entry?.status !== "fulfilled") return;
      if (entry.value.contents.length > 0) await this.remove(noted, entry.value.version);
      removed.push(noted);
    });
    await Promise.allSettled([...gains, ...losses]);
    return { gained: unwritten.size > 0 ? gained.filter(({ entry }) => !unwritten.has(entry)) : gained, lost: removed };
  }

  private async remove({ entry, item }: Noted, version: string): Promise<void> {
    const { table, index } = this;
    const { session } = this.means;
    const term = termIn(index, entry);
    const termsIn = ({ contents }: Reading): ReadonlySet<string> => indexedBy(index, contents.map(documentIn)).terms;
    const read = this.terms.get(item) ?? readOperation(session, table, item, MAJORITY, termsIn).run(mapChanged);
    this.terms.set(item, read);
    const terms = await read;
    if (terms.has(term)) return;
    for (const next of terms.size <= MAX_BRIDGES ? terms : neighboursOf(term, terms)) {
      const bridge = globalPrefix(index, next) + next + item.slice(TABLE_ID_BYTES);
      if (!this.writes.has(bridge)) this.writes.set(bridge, this.writeBridge(bridge, next, item));
      await this.writes.get(bridge);
    }
    await this.write(entry, TOMBSTONE, version);
  }

  /**
   * Writes the entry of a term that an item has now, before that of an earlier term is deleted. Otherwise a search that
   * covers both would find no entry at all for an item that matched all along.
   */
  private async writeBridge(entry: Position, term: string, item: Position): Promise<void> {
    const { store, notes } = this.means;
    const fetching = store.fetch(item, 0, true);
    if (fetching) await fetching;
    // The item may lose the term before this write lands, leaving a stale entry. A copy here with the term would note
    // that loss itself. Without one, the note is written now.
    if (!indexedBy(this.index, documentsIn(store.latest(item))).terms.has(term)) {
      store.addDerived([notes.filed(entry)]);
      await store.sync();
    }
    await this.write(entry, NO_VALUE);
  }

  private write(entry: Position, content: Content, after?: string): Promise<unknown> {
    return new Write(this.means.session, entry, { quorum: undefined, sloppy: false, content, ttlMs: 0, after }).run(
      mapChanged,
    );
  }
}

/** The nearest term on each side. Bounds that hold `term` and any other of these hold one of those two. */
function neighboursOf(term: string, terms: ReadonlySet<string>): string[] {
  let below: string | undefined;
  let above: string | undefined;
  for (const other of terms) {
    if (other < term && (below === undefined || other > below)) below = other;
    if (other > term && (above === undefined || other < above)) above = other;
  }
  return [below, above].filter((neighbour) => neighbour !== undefined);
}
