// Writing or deleting many entries of a global index with one call to each replica. It is only the first try: an
// entry that fails, or that meets a higher stamp, is left to an ordinary write, which knows how to go on.
import { invalid } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { rangeOfGeneration, STALE_MAP } from "../forwarding/generation.js";
import { Tally } from "../forwarding/tally.js";
import { TOMBSTONE } from "../model/content.js";
import { encodeOverwrite, type StoredItem } from "../model/record.js";
import { laterStamp, NO_STAMP, type Stamp, type Stamper } from "../model/stamp.js";
import { type EntryBatch, putEntriesCall, replicaEntriesCall } from "../protocol/notes.js";
import { changeEach } from "../repair/pages.js";
import type { ReplicationParts } from "../replication/parts.js";
import { validateWrite } from "../replication/validation.js";
import { holdersOf, type PeerId, type Range, tableAt } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import { contains, type Position } from "../ring/position.js";
import { isQuorum } from "../ring/quorum.js";
import { readiest } from "../transport/links.js";
import { NO_VALUE } from "./entries.js";
import { byRange } from "./lookups.js";

export class EntryWrites {
  constructor(private readonly parts: ReplicationParts) {}

  serve(): void {
    const { handlers, maps } = this.parts;
    const once = (step: (batch: EntryBatch) => Promise<Position[]>) => async (batch: EntryBatch) => {
      if (batch.generation > maps.current.epoch) await maps.reach(batch.generation, TIMEOUT_MS.mapWait);
      return step(batch);
    };
    handlers.serve(
      putEntriesCall,
      once((batch) => this.coordinate(batch)),
    );
    handlers.serve(
      replicaEntriesCall,
      once((batch) => this.store(batch)),
    );
  }

  /** Resolves with those of one index's entries that it could not write. */
  write(stamper: Stamper, entries: readonly Position[]): Promise<readonly Position[]> {
    return this.send(entries, false, ({ mark }) => [stamper.next(mark)]);
  }

  /** Gives each a tombstone with the stamp in the same place. Resolves with those that it could not. */
  delete(entries: readonly Position[], stamps: readonly Stamp[]): Promise<readonly Position[]> {
    return this.send(entries, true, (_, members) => members.map((at) => stamps[at] as Stamp));
  }

  private async send(
    entries: readonly Position[],
    deletes: boolean,
    stampsOf: (range: Range, members: readonly number[]) => Stamp[],
  ): Promise<readonly Position[]> {
    const { self, maps, links, reach } = this.parts;
    const table = entries[0] !== undefined && tableAt(maps.current, entries[0]);
    if (!table || !hasFeature(maps.current, STANDBYS)) return entries;
    const send = async (range: Range, members: readonly number[], own: Position[]): Promise<Position[]> => {
      const { start: position, generation } = range;
      const batch = { position, generation, deletes, stamps: stampsOf(range, members), entries: own };
      if (holdersOf(range).includes(self)) return this.coordinate(batch);
      const peer = readiest(range.replicas, undefined, reach);
      if (peer === undefined) return own;
      return new Promise((reply, fail) => links.call(peer, putEntriesCall, batch, { reply, fail, slow: fail }));
    };
    const sendings = [...byRange(table, entries)].map(([range, members]) => {
      const own = members.map((at) => entries[at] as Position);
      return send(range, members, own).catch(() => own);
    });
    return (await Promise.all(sendings)).flat();
  }

  /** Resolves, once a majority has the batch on disk, with the entries that any of them holds more of. */
  private coordinate(batch: EntryBatch): Promise<Position[]> {
    const { self, reach, links, hints, meter } = this.parts;
    const range = this.rangeOf(batch);
    const reachable = reach.reachableHolders(range);
    if (reach.doubt) throw reach.doubt;
    if (!isQuorum(range, undefined, reachable)) throw reach.noQuorum(range, undefined, reachable);
    for (const entry of batch.entries) meter.sample.note(entry);
    const tally = new Tally(range, undefined);
    const overtaken = new Set<Position>();
    let isHinted = false;
    return new Promise((resolve, reject) => {
      const reply = (entries: readonly Position[], from: PeerId): void => {
        tally.count(from, "agreed");
        for (const entry of entries) overtaken.add(entry);
        if (tally.result === "won") resolve([...overtaken]);
      };
      const fail = (error: unknown, from: PeerId): void => {
        tally.count(from, "failed");
        if (!isHinted) for (const item of itemsOf(batch)) hints.keepMissed(item);
        isHinted = true;
        if (tally.result === "lost") reject(error);
      };
      for (const peer of holdersOf(range)) {
        if (peer === self) {
          this.store(batch).then(
            (entries) => reply(entries, self),
            (error: unknown) => fail(error, self),
          );
        } else if (reachable.includes(peer)) links.call(peer, replicaEntriesCall, batch, { reply, fail });
        else fail(reach.noQuorum(range, undefined, reachable), peer);
      }
    });
  }

  private async store(batch: EntryBatch): Promise<Position[]> {
    const { store } = this.parts;
    const overtaken: Position[] = [];
    await changeEach(this.parts, itemsOf(batch), () => {
      // After each wait too. A write that landed behind a move's fence would be missed by the copy that the fence began.
      const range = this.rangeOf(batch);
      return ({ position, record }) => {
        if (!contains(range, position)) throw invalid("An entry lies outside the range of its batch");
        if (store.apply(position, record) !== record && !batch.deletes) overtaken.push(position);
      };
    });
    return overtaken;
  }

  private rangeOf(batch: EntryBatch): Range {
    const { self, maps, clock } = this.parts;
    const [table, range] = [tableAt(maps.current, batch.position), rangeOfGeneration(this.parts, batch)];
    if (!table || !range || !holdersOf(range).includes(self)) throw STALE_MAP;
    // Tombstones up to the mark may have been collected, so a write that old could undo a delete.
    if (batch.stamps.some(({ time }) => time <= range.mark)) throw STALE_MAP;
    if (table.indexOf === undefined) throw invalid(`${table.name} is no index`);
    const stamp = batch.stamps.reduce(laterStamp, NO_STAMP);
    validateWrite(maps.current, table, { position: batch.position, stamp }, clock.now());
    return range;
  }
}

function itemsOf({ deletes, stamps, entries }: EntryBatch): StoredItem[] {
  if (stamps.length !== (deletes ? entries.length : 1))
    throw invalid("A batch of entries has the wrong number of stamps");
  if (deletes)
    return entries.map((position, at) => ({ position, record: encodeOverwrite(stamps[at] as Stamp, TOMBSTONE) }));
  const record = encodeOverwrite(stamps[0] as Stamp, NO_VALUE);
  return entries.map((position) => ({ position, record }));
}
