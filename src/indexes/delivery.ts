// Handling a page of notes: writing the entries of a global index that items have gained, and deleting those they lost.
import { Write } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import type { Stamp } from "../model/stamp.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { type LiveEntry, MAJORITY, mapChanged, readEntries, readTerms } from "./deleter-reads.js";
import { entryOf, NO_VALUE, termsIn } from "./entries.js";
import type { EntryWrites } from "./entry-writes.js";
import { type Noted, termIn } from "./noted.js";
import type { Notes } from "./notes.js";
import type { LookupParts } from "./replica-lookups.js";

/** An item with more terms than this has only the nearest two written again when it loses one. */
const MAX_BRIDGES = 8;

export interface ByKind<Note> {
  readonly gained: Note[];
  readonly lost: Note[];
}

interface Means {
  readonly parts: LookupParts;
  readonly session: Session;
  readonly notes: Notes;
  readonly writes: EntryWrites;
}

/** A live entry whose item was found without its term. */
interface Removal extends Noted {
  readonly seen: LiveEntry;
  /**
   * The entries of terms that the item has now, which are written first. Otherwise a search that covers both would find
   * no entry at all for an item that matched all along.
   */
  readonly bridges: readonly Position[];
}

/**
 * A gained entry is written even if it is there already. A delete covers only a version that was read before a majority
 * was found without the term. So if the term comes later, one of that majority notes it, and the write that follows
 * makes a version that the delete does not cover, whoever crashes or leaves.
 */
export class Delivery {
  /** The entries that are left for a later pass. */
  private readonly failed = new Set<Position>();

  constructor(
    private readonly means: Means,
    private readonly table: Table,
    private readonly index: Index,
  ) {}

  /** Resolves with the notes that it handled. */
  async run<Note extends Noted>({ gained, lost }: ByKind<Note>): Promise<ByKind<Note>> {
    const { failed } = this;
    // The entries to delete are read first, so that every write and every read of an item comes after.
    const seen = await readEntries(this.means, lost);
    const wanted = gained.map(({ entry }) => entry);
    const [removals] = await Promise.all([this.removalsAmong(lost, seen), this.writeAll(wanted)]);
    if (removals.length > 0) {
      await this.writeBridges(removals, new Set(wanted));
      await this.deleteAll(removals);
    }
    const isHandled = ({ entry }: Note): boolean => !failed.has(entry);
    return failed.size === 0 ? { gained, lost } : { gained: gained.filter(isHandled), lost: lost.filter(isHandled) };
  }

  private async removalsAmong(
    lost: readonly Noted[],
    seen: readonly (LiveEntry | "absent" | "failed")[],
  ): Promise<Removal[]> {
    const { index } = this;
    const items = lost.filter((_, at) => typeof seen[at] === "object").map(({ item }) => item);
    const termsByItem = await readTerms(this.means, this.table, index, [...new Set(items)]);
    const removals: Removal[] = [];
    for (const [at, { entry, item }] of lost.entries()) {
      const [own, terms, term] = [seen[at], termsByItem.get(item), termIn(index, entry)];
      if (own === "absent") continue;
      if (typeof own !== "object" || !terms) this.failed.add(entry);
      else if (!terms.has(term)) {
        const next = terms.size <= MAX_BRIDGES ? [...terms] : neighboursOf(term, terms);
        removals.push({ entry, item, seen: own, bridges: next.map((other) => entryOf(index, other, item)) });
      }
    }
    return removals;
  }

  private async writeBridges(removals: readonly Removal[], written: Set<Position>): Promise<void> {
    const { parts, notes } = this.means;
    const due: { position: Position; entries: Position[] }[] = [];
    for (const { item, bridges } of removals) {
      const entries = bridges.filter((entry) => !written.has(entry) && written.add(entry));
      if (entries.length > 0) due.push({ position: item, entries });
    }
    const all = due.flatMap(({ entries }) => entries);
    // The item may lose the term before the write lands, leaving a stale entry. A copy here with the term would note
    // that loss itself. Without one, the note is written now.
    await changeEach(parts, due, () => ({ position, entries }) => {
      const terms = termsIn(this.index, parts.store.unguarded.latest(position));
      const lacking = entries.filter((entry) => !terms.has(termIn(this.index, entry)));
      if (lacking.length > 0) parts.store.addDerived(lacking.map((entry) => notes.filed(entry)));
    }).then(
      () => this.writeAll(all),
      () => {
        for (const entry of all) this.failed.add(entry);
      },
    );
  }

  private async writeAll(entries: readonly Position[]): Promise<void> {
    const unwritten = await this.means.writes.write(this.means.session.stamper, entries);
    await Promise.all(unwritten.map((entry) => this.write(entry, NO_VALUE)));
  }

  private async deleteAll(removals: readonly Removal[]): Promise<void> {
    const { failed } = this;
    const isBridged = ({ bridges }: Removal): boolean => !bridges.some((entry) => failed.has(entry));
    const due = removals.filter((removal) => isBridged(removal) || !failed.add(removal.entry));
    const stamped = due.filter(({ seen }) => seen.justAbove);
    const entries = stamped.map(({ entry }) => entry);
    const stamps = stamped.map(({ seen }) => seen.justAbove as Stamp);
    const undeleted = new Set(await this.means.writes.delete(entries, stamps));
    const left = due.filter(({ entry, seen }) => !seen.justAbove || (undeleted.size > 0 && undeleted.has(entry)));
    await Promise.all(left.map(({ entry, seen }) => this.write(entry, TOMBSTONE, seen.version())));
  }

  private write(entry: Position, content: Content, after?: string): Promise<unknown> {
    const write = new Write(this.means.session, entry, { ...MAJORITY, content, ttlMs: 0, after });
    return write.run(mapChanged).catch(() => this.failed.add(entry));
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
