import { NO_BYTES } from "../../base/bytes.js";
import type { LogEntry } from "../../model/log-entry.js";
import {
  contentOfHead,
  entriesFrom,
  type Head,
  headIn,
  headPosition,
  PAGE_BYTES,
  pagePosition,
  type ShardName,
  tailStart,
} from "../../model/shard.js";
import type { KeyStateMachine } from "../../replication/strong/state-machine.js";
import type { Position } from "../../ring/position.js";
import { type LogParts, runHere } from "./sends.js";

const SCAN_BYTES = 256 * 1024;
/** Deletions of pages under way at once. */
const FREES_AT_ONCE = 256;

/** A shard's records, for the owner of its head. Whatever a method gives is committed. */
export class ShardStore {
  readonly position: Position;

  constructor(
    private readonly parts: LogParts,
    readonly name: ShardName,
  ) {
    this.position = headPosition(name);
  }

  read(): Promise<Head> {
    return runHere(this.parts.router, this.position, { writes: false, run: ({ item }) => headIn(item.value.content) });
  }

  /** `edit` gets a time that a majority's clocks have not passed. If it gives the head back, nothing is written. */
  update(edit: (head: Head, now: number) => Head): Promise<Head> {
    const run = (machine: KeyStateMachine): Head => {
      const head = headIn(machine.item.value.content);
      const edited = edit(head, machine.agreed.start);
      if (edited !== head) machine.install(machine.tick(), contentOfHead(edited));
      return edited;
    };
    return runHere(this.parts.router, this.position, { writes: true, beginsLifetime: true, run });
  }

  /** The changes that begin in [from, to). The first read is small, since it is often enough. */
  async *entries(head: Head, from: number, to: number): AsyncGenerator<LogEntry[]> {
    const readPage = (page: number): Promise<Buffer> =>
      this.parts.sends.readPage({ position: pagePosition(this.name, page), hops: 0 });
    for (let [at, bytes] = [from, PAGE_BYTES]; at < to; bytes = SCAN_BYTES) {
      const entries = await entriesFrom(head, at, Math.min(bytes, to - at), readPage);
      at = entries.at(-1)?.next ?? to;
      yield entries;
    }
  }

  /** Copies the tail's full pages above `done` to their records. Gives the offset up to which the tail may be cut. */
  async seal(head: Head, done: number): Promise<number> {
    const base = tailStart(head);
    const writes: Promise<void>[] = [];
    let at = Math.max(base, done);
    for (; at + PAGE_BYTES <= head.end; at += PAGE_BYTES) {
      writes.push(this.writePage(at / PAGE_BYTES, head.tail.subarray(at - base, at - base + PAGE_BYTES)));
    }
    await Promise.all(writes);
    return at;
  }

  /** Deletes the pages that lie wholly before the start. */
  async free(head: Head): Promise<void> {
    const last = Math.floor(Math.min(head.start, tailStart(head)) / PAGE_BYTES);
    for (let first = head.freed; first < last; first += FREES_AT_ONCE) {
      const length = Math.min(FREES_AT_ONCE, last - first);
      await Promise.all(Array.from({ length }, (_, at) => this.writePage(first + at, NO_BYTES)));
      await this.update((now) => ({ ...now, freed: Math.max(now.freed, first + length) }));
    }
  }

  private writePage(page: number, bytes: Buffer): Promise<void> {
    return this.parts.sends.writePage({ position: pagePosition(this.name, page), hops: 0, bytes });
  }
}
