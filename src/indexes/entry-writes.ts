// Writing or deleting many entries of a global index with one call to each replica. It is only the first try: an
// entry that fails, or that meets a higher stamp, is left to an ordinary write, which knows how to go on.
import { invalid } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { rangeOfGeneration, STALE_MAP } from "../forwarding/generation.js";
import { Tally } from "../forwarding/tally.js";
import { NO_VALUE, TOMBSTONE } from "../model/content.js";
import { encodeOverwrite, liveUntil, type StoredItem } from "../model/record.js";
import { laterStamp, NO_STAMP, type Stamp, Stamper } from "../model/stamp.js";
import {
  type EntryBatch,
  putEntriesCall,
  type RangeRuns,
  type Run,
  replicaEntriesCall,
  runsIn,
} from "../protocol/notes.js";
import { changeEach } from "../repair/pages.js";
import type { ReplicationParts } from "../replication/parts.js";
import { validateWrite } from "../replication/validation.js";
import { holdersOf, type PeerId, type Range, tableAt } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import { contains, type Position } from "../ring/position.js";
import { isQuorum } from "../ring/quorum.js";
import { readiest } from "../transport/links.js";
import { byRange } from "./lookups.js";

export class EntryWrites {
  constructor(private readonly parts: ReplicationParts) {}

  serve(): void {
    const { handlers, maps } = this.parts;
    const once = (step: (batch: EntryBatch) => Promise<Position[]>) => async (batch: EntryBatch) => {
      const latest = batch.ranges.reduce((most, { generation }) => Math.max(most, generation), 0);
      if (latest > maps.current.epoch) await maps.reach(latest, TIMEOUT_MS.mapWait);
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

  /** Writes one index's entries with stamps above this time. Resolves with those that it could not. */
  write(entries: readonly Position[], above: number): Promise<readonly Position[]> {
    // With one clock for all batches, a single item from a fast clock would put every later entry in the future.
    const stamper = new Stamper(this.parts.clock, this.parts.random);
    return this.send(entries, false, ({ mark }, members) => {
      const own = members.map((at) => entries[at] as Position);
      return [{ stamp: stamper.next(Math.max(mark, above)), entries: own }];
    });
  }

  /** Gives each a tombstone with the stamp in the same place. Resolves with those that may still be live. */
  delete(entries: readonly Position[], stamps: readonly Stamp[]): Promise<readonly Position[]> {
    return this.send(entries, true, ({ mark }, members, left) => {
      const runs: Run[] = [];
      for (const at of members) {
        const [entry, stamp, run] = [entries[at] as Position, stamps[at] as Stamp, runs[runs.length - 1]];
        if (stamp === run?.stamp) run.entries.push(entry);
        // The range would refuse the whole batch.
        else if (stamp.time <= mark) left.push(entry);
        else runs.push({ stamp, entries: [entry] });
      }
      return runs;
    });
  }

  /** `runsOf` puts each of a range's entries in a run, or else among those that are `left`. */
  private async send(
    entries: readonly Position[],
    deletes: boolean,
    runsOf: (range: Range, members: readonly number[], left: Position[]) => Run[],
  ): Promise<readonly Position[]> {
    const { self, maps, links, reach } = this.parts;
    const table = entries[0] !== undefined && tableAt(maps.current, entries[0]);
    if (!table || !hasFeature(maps.current, STANDBYS)) return entries;
    const left: Position[] = [];
    // A page has only a few entries for each range of a hashed index, and a call for each would cost more than they do.
    const groups = new Map<string, { readonly range: Range; readonly ranges: RangeRuns[] }>();
    for (const [range, members] of byRange(table, entries)) {
      const own = { position: range.start, generation: range.generation, runs: runsOf(range, members, left) };
      const key = quorumKeyOf(range);
      if (own.runs.length > 0 && !groups.get(key)?.ranges.push(own)) groups.set(key, { range, ranges: [own] });
    }
    const send = async (range: Range, batch: EntryBatch): Promise<Position[]> => {
      if (holdersOf(range).includes(self)) return this.coordinate(batch);
      const peer = readiest(range.replicas, undefined, reach);
      if (peer === undefined) throw reach.noQuorum(range, undefined, []);
      return new Promise((reply, fail) => links.call(peer, putEntriesCall, batch, { reply, fail, slow: fail }));
    };
    const sendings = Array.from(groups.values(), ({ range, ranges }) => {
      const batch = { deletes, ranges };
      return send(range, batch).catch(() => runsIn(batch).flatMap((run) => run.entries));
    });
    return [...new Set(left.concat(...(await Promise.all(sendings))))];
  }

  /** Resolves, once a majority has the batch on disk, with the entries that any of them holds more of. */
  private coordinate(batch: EntryBatch): Promise<Position[]> {
    const { self, reach, links, hints, meter } = this.parts;
    const [range, ...others] = batch.ranges.map((own) => this.rangeOf(own));
    // One tally stands for all of them.
    if (!range || others.some((other) => quorumKeyOf(other) !== quorumKeyOf(range)))
      throw invalid("A batch of entries needs ranges that the same peers hold");
    const reachable = reach.reachableHolders(range);
    if (reach.doubt) throw reach.doubt;
    if (!isQuorum(range, undefined, reachable)) throw reach.noQuorum(range, undefined, reachable);
    for (const { entries } of runsIn(batch)) for (const entry of entries) meter.sample.note(entry);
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
      const ranges = batch.ranges.map((own) => this.rangeOf(own));
      return ({ position, record, rangeAt }) => {
        if (!contains(ranges[rangeAt] as Range, position)) throw invalid("An entry lies outside its range");
        const merged = store.apply(position, record);
        if (merged !== record && (!batch.deletes || liveUntil(merged) > 0)) overtaken.push(position);
      };
    });
    return overtaken;
  }

  private rangeOf(own: RangeRuns): Range {
    const { self, maps, clock } = this.parts;
    const [table, range] = [tableAt(maps.current, own.position), rangeOfGeneration(this.parts, own)];
    if (!table || !range || !holdersOf(range).includes(self)) throw STALE_MAP;
    // Tombstones up to the mark may have been collected, so a write that old could undo a delete.
    if (own.runs.some(({ stamp }) => stamp.time <= range.mark)) throw STALE_MAP;
    if (table.indexOf === undefined) throw invalid(`${table.name} is no index`);
    const stamp = own.runs.reduce((latest, run) => laterStamp(latest, run.stamp), NO_STAMP);
    validateWrite(maps.current, table, { position: own.position, stamp }, clock.now());
    return range;
  }
}

/** Equal for ranges of which the same peers make a quorum. */
function quorumKeyOf({ replicas, next }: Range): string {
  return `${replicas.toSorted()}/${next?.toSorted() ?? ""}`;
}

/** `rangeAt` is the place of an entry's range in the batch. */
function itemsOf({ deletes, ranges }: EntryBatch): (StoredItem & { readonly rangeAt: number })[] {
  const items: (StoredItem & { readonly rangeAt: number })[] = [];
  for (const [rangeAt, { runs }] of ranges.entries()) {
    for (const { stamp, entries } of runs) {
      const record = encodeOverwrite(stamp, deletes ? TOMBSTONE : NO_VALUE);
      for (const position of entries) items.push({ position, record, rangeAt });
    }
  }
  return items;
}
