import { BackgroundTask } from "../../base/background-task.js";
import { nextTurn } from "../../base/clock.js";
import { REPLICATION_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import type { Content } from "../../model/content.js";
import { NOTE_SPAN } from "../../model/key-space.js";
import { decodeStrong, highestTimeOf } from "../../model/record.js";
import type { Work } from "../../model/work.js";
import { finishCall } from "../../protocol/unfinished-work.js";
import { holdersOf, rangeAt, tableAt } from "../../ring/cluster-map.js";
import { isEmpty, type Position, remainderOf, type Span } from "../../ring/position.js";
import { pageOf } from "../../storage/paging.js";
import type { Send, StrongRouter } from "../strong/router.js";
import { BUNDLE_SPAN } from "./bundles.js";
import { BUNDLES_AT_ONCE, Notes, notedPosition, notePrefix } from "./notes.js";

/** Reminders under way at once. */
const PAGE_NOTES = 256;
/** A pass walks over every note that was dropped lately. If it finds nothing, it rests this many times as long. */
const REST_RATIO = 50;

/** One kind of work. It is told only of what is committed under this owner's ballot, and may be told many times. */
export interface Finisher {
  /** After each round of a key that has work. */
  begin?(position: Position, work: Work, content: Content): void;
  /** A replica has held a note of the key for a while, so whoever began the work may have died. */
  takeOver?(position: Position, work: Work): void;
}

/**
 * The one way in which work in records gets finished. The owner begins its own at once. Any replica that still holds a
 * note after a while reminds the owner of that time, which may be another by then.
 */
export class UnfinishedWork {
  readonly notes: Notes;
  /** Notes that were overdue at the latest pass. */
  lingering = 0;
  private readonly finishers: Finisher[] = [];
  private isAwake = false;
  private restMs = REPLICATION_MS.workPass;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "log" | "maps" | "store">,
    private readonly router: StrongRouter,
  ) {
    this.notes = new Notes(parts);
    router.owner.onWork = (position, work, content) => {
      for (const finisher of this.finishers) finisher.begin?.(position, work, content);
    };
  }

  add(finisher: Finisher): void {
    this.finishers.push(finisher);
  }

  start(): void {
    const { router, finishers, parts } = this;
    const remind = router.on(finishCall, ({ position }, caller) =>
      router.owner.step(
        position,
        { writes: false, run: (machine) => machine.work },
        {
          reply(work) {
            for (const finisher of finishers) finisher.takeOver?.(position, work);
            caller.reply();
          },
          fail: (error) => caller.fail(error),
        },
      ),
    );
    const run = async (): Promise<void> => {
      this.isAwake = false;
      await this.pass(remind);
      // A peer with no notes sets no timer.
      if (parts.store.unguarded.scan(NOTE_SPAN, { limit: 1 }).length > 0) wake();
    };
    const task = new BackgroundTask(parts, "finish work in records", run, () => REPLICATION_MS.workPass);
    const wake = (): void => {
      if (!this.isAwake) task.wake(this.restMs);
      this.isAwake = true;
    };
    this.notes.onNote = wake;
    wake();
  }

  private async pass(remind: Send<typeof finishCall>): Promise<void> {
    const { store, clock } = this.parts;
    // A scan shows only what is synced.
    await store.sync();
    await this.unbundleOverdue();
    await store.sync();
    const now = Math.max(0, Math.floor(clock.now()));
    let [lingering, scanMs] = [0, 0];
    for (let left: Span = { start: NOTE_SPAN.start, end: notePrefix(now + 1) }; !isEmpty(left); ) {
      if (store.isTurnSpent) await store.freshTurn();
      const began = clock.elapsed();
      const { items, covered } = pageOf(store.unguarded, left, PAGE_NOTES);
      scanMs += clock.elapsed() - began;
      const overdue = items.filter(({ record }) => isOverdue(highestTimeOf(record), now));
      // One range that is out of reach must not hold up the others. Its notes stay for the next pass.
      const followed = await Promise.allSettled(overdue.map(({ position }) => this.follow(position, remind)));
      lingering += followed.filter((result) => result.status === "rejected" || result.value).length;
      left = remainderOf(left, covered, false);
    }
    this.lingering = lingering;
    this.restMs = Math.max(
      REPLICATION_MS.workPass,
      lingering > 0 ? 0 : Math.min(REPLICATION_MS.maxWorkPass, REST_RATIO * scanMs),
    );
  }

  private async unbundleOverdue(): Promise<void> {
    const { store, clock } = this.parts;
    const now = clock.now();
    for (let left = BUNDLE_SPAN; !isEmpty(left); ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items, covered } = pageOf(store.unguarded, left, BUNDLES_AT_ONCE);
      const overdue = items.filter(({ record }) => isOverdue(highestTimeOf(record), now));
      // Those that follow are younger still.
      if (overdue.length === 0) return;
      for (const bundle of overdue) await this.notes.unbundle(bundle);
      left = remainderOf(left, covered, false);
      await nextTurn(clock);
    }
  }

  /** Gives whether the work lingers. */
  private async follow(note: Position, remind: Send<typeof finishCall>): Promise<boolean> {
    const { store, maps, self, clock } = this.parts;
    const position = notedPosition(note);
    await store.fetch(position, 0, true);
    const table = tableAt(maps.current, position);
    if (this.notes.dropIfStale(note)) return false;
    // A record that this peer no longer holds is about to be dropped, and its note with it.
    if (!table || !holdersOf(rangeAt(table, position)).includes(self)) return true;
    const record = store.latest(position);
    if (isKeptUp(record && decodeStrong(record, "skip").state.work, clock.now())) return false;
    await remind({ position, hops: 0 });
    return true;
  }
}

/** A clock that was put back must not postpone the work. */
function isOverdue(since: number, now: number): boolean {
  return Math.abs(now - since) >= REPLICATION_MS.workOverdue;
}

/** A key that is written often always holds a change, so a note that it once got stays, though each change is delivered at once. */
function isKeptUp(work: Work | undefined, now: number): boolean {
  const oldest = work?.changes?.list[0];
  return oldest !== undefined && !work?.intent && work?.decisions.length === 0 && !isOverdue(oldest.time, now);
}
