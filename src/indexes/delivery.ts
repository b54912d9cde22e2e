// Bringing a global index up to date: writing the entries that items have gained, and deleting those they lost.
import { Write } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import { type Content, NO_VALUE, TOMBSTONE } from "../model/content.js";
import { type Stamp, TICKS_PER_MS } from "../model/stamp.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { MAJORITY, mapChanged, readEntries } from "./deleter-reads.js";
import { termsIn } from "./entries.js";
import type { EntryWrites } from "./entry-writes.js";
import { type Change, type Noted, termIn } from "./noted.js";
import type { Notes } from "./notes.js";
import { type Removal, removalsAmong } from "./removals.js";
import type { LookupParts } from "./replica-lookups.js";

/** The stamp that deletes for an agreed note is rounded down to this, so that many entries share one tombstone. */
const TOMBSTONE_TICKS = 16 * TICKS_PER_MS;

interface Means {
  readonly parts: LookupParts;
  readonly session: Session;
  readonly notes: Notes;
  readonly writes: EntryWrites;
}

/**
 * A gained entry is written even if it is there already, and above its item's stamp. A delete comes after a majority was
 * found without the term. So if the term comes later, one of that majority notes it, and the write that follows makes a
 * version that the delete does not cover, whoever crashes or leaves. For a delete covers either a version that was read
 * before that majority was, or what lies below the stamp of the record that the majority held.
 */
export class Delivery {
  /** The entries that are left for a later pass. */
  private readonly failed = new Set<Position>();

  constructor(
    private readonly means: Means,
    private readonly table: Table,
    private readonly index: Index,
  ) {}

  /** Resolves with the changes that it could not make in full. */
  async run(changes: readonly Change[]): Promise<ReadonlySet<Change>> {
    const [gained, lost]: [Position[], Noted[]] = [[], []];
    let above = 0;
    for (const change of changes) {
      for (const entry of change.gained) gained.push(entry);
      if (change.gained.length > 0) above = Math.max(above, change.time);
      if (!change.isAgreed) for (const entry of change.lost) lost.push({ entry, item: change.item });
    }
    await this.replace(lost, gained, above);
    const agreed = changes.filter((change) => change.isAgreed && !this.hasFailed(change.gained));
    await this.replace(await this.deleteAgreed(agreed), [], 0);
    return new Set(changes.filter((change) => this.hasFailed(change.gained) || this.hasFailed(change.lost)));
  }

  /** Needs no read. Resolves with the entries that do after all, such as those written since their item's stamp. */
  private async deleteAgreed(changes: readonly Change[]): Promise<Noted[]> {
    const [entries, stamps]: [Position[], Stamp[]] = [[], []];
    let stamp = { time: 0, origin: 0 };
    for (const change of changes) {
      const time = Math.floor(change.time / TOMBSTONE_TICKS) * TOMBSTONE_TICKS;
      if (time !== stamp.time) stamp = { time, origin: 0 };
      for (const entry of change.lost) stamps[entries.push(entry) - 1] = stamp;
    }
    const left = new Set(await this.means.writes.delete(entries, stamps));
    if (left.size === 0) return [];
    return changes.flatMap(({ item, lost }) =>
      lost.filter((entry) => left.has(entry)).map((entry) => ({ entry, item })),
    );
  }

  private async replace(lost: readonly Noted[], gained: readonly Position[], above: number): Promise<void> {
    const { means, failed } = this;
    // The entries to delete are read first, so that every write and every read of an item comes after.
    const seen = await readEntries(means, lost);
    const [{ removals, unread }] = await Promise.all([
      removalsAmong(means, this.table, this.index, lost, seen),
      this.writeAll(gained, above),
    ]);
    for (const entry of unread) failed.add(entry);
    if (removals.length === 0) return;
    await this.writeBridges(removals, new Set(gained), above);
    await this.deleteAll(removals);
  }

  /** `gained` were written after the removals' entries were read, and above the time `gainedAbove`. */
  private async writeBridges(removals: readonly Removal[], gained: Set<Position>, gainedAbove: number): Promise<void> {
    const { parts, notes } = this.means;
    const due: { position: Position; entries: Position[] }[] = [];
    const all = new Set<Position>();
    let above = 0;
    for (const { item, bridges, time } of removals) {
      // One that stands below its item's stamp could fall to the delete of an agreed note that is still on its way.
      const isDue = (entry: Position): boolean => time > gainedAbove || !gained.has(entry);
      const entries = bridges.filter((entry) => isDue(entry) && !all.has(entry) && all.add(entry));
      if (entries.length === 0) continue;
      due.push({ position: item, entries });
      above = Math.max(above, time);
    }
    // The item may lose the term before the write lands, leaving a stale entry. A copy here with the term would note
    // that loss itself. Without one, the note is written now.
    await changeEach(parts, due, () => ({ position, entries }) => {
      const terms = termsIn(this.index, parts.store.unguarded.latest(position));
      const lacking = entries.filter((entry) => !terms.has(termIn(this.index, entry)));
      if (lacking.length > 0) parts.store.addDerived(lacking.map((entry) => notes.filed(entry)));
    }).then(
      () => this.writeAll([...all], above),
      () => {
        for (const entry of all) this.failed.add(entry);
      },
    );
  }

  private async writeAll(entries: readonly Position[], above: number): Promise<void> {
    const unwritten = await this.means.writes.write(entries, above);
    await Promise.all(unwritten.map((entry) => this.write(entry, NO_VALUE, above)));
  }

  private async deleteAll(removals: readonly Removal[]): Promise<void> {
    const { failed } = this;
    const due = removals.filter(({ entry, bridges }) => !this.hasFailed(bridges) || !failed.add(entry));
    const stamped = due.filter(({ seen }) => seen.justAbove);
    const entries = stamped.map(({ entry }) => entry);
    const stamps = stamped.map(({ seen }) => seen.justAbove as Stamp);
    const undeleted = new Set(await this.means.writes.delete(entries, stamps));
    const left = due.filter(({ entry, seen }) => !seen.justAbove || (undeleted.size > 0 && undeleted.has(entry)));
    await Promise.all(left.map(({ entry, seen }) => this.write(entry, TOMBSTONE, 0, seen.version())));
  }

  private async write(entry: Position, content: Content, above: number, after?: string): Promise<void> {
    const { session } = this.means;
    try {
      // The write takes a later stamp from the same clock.
      session.stamper.next(above);
      await new Write(session, entry, { ...MAJORITY, content, ttlMs: 0, after }).run(mapChanged);
    } catch {
      this.failed.add(entry);
    }
  }

  private hasFailed(entries: readonly Position[]): boolean {
    return this.failed.size > 0 && entries.some((entry) => this.failed.has(entry));
  }
}
