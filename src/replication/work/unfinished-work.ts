import { BackgroundTask } from "../../base/background-task.js";
import { REPLICATION_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import type { Content } from "../../model/content.js";
import { NOTE_SPAN } from "../../model/key-space.js";
import { highestTimeOf } from "../../model/record.js";
import type { Work } from "../../model/work.js";
import { finishCall } from "../../protocol/unfinished-work.js";
import { holdersOf, rangeAt, tableAt } from "../../ring/cluster-map.js";
import { isEmpty, type Position, remainderOf, type Span } from "../../ring/position.js";
import { pageOf } from "../../storage/paging.js";
import type { Send, StrongRouter } from "../strong/router.js";
import { Notes, notedPosition, notePrefix } from "./notes.js";

/** Reminders under way at once. */
const PAGE_NOTES = 256;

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
      if (!this.isAwake) task.wake(REPLICATION_MS.workPass);
      this.isAwake = true;
    };
    this.notes.onNote = wake;
    wake();
  }

  private async pass(remind: Send<typeof finishCall>): Promise<void> {
    const { store, clock } = this.parts;
    // A scan shows only what is synced.
    await store.sync();
    const now = Math.max(0, Math.floor(clock.now()));
    let lingering = 0;
    for (let left: Span = { start: NOTE_SPAN.start, end: notePrefix(now + 1) }; !isEmpty(left); ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items, covered } = pageOf(store.unguarded, left, PAGE_NOTES);
      // A clock that was put back must not postpone the work.
      const overdue = items.filter(({ record }) => Math.abs(now - highestTimeOf(record)) >= REPLICATION_MS.workOverdue);
      lingering += overdue.length;
      // One range that is out of reach must not hold up the others. Its notes stay for the next pass.
      await Promise.allSettled(overdue.map(({ position }) => this.follow(position, remind)));
      left = remainderOf(left, covered, false);
    }
    this.lingering = lingering;
  }

  private async follow(note: Position, remind: Send<typeof finishCall>): Promise<void> {
    const { store, maps, self } = this.parts;
    const position = notedPosition(note);
    await store.fetch(position, 0, true);
    const table = tableAt(maps.current, position);
    // A record that this peer no longer holds is about to be dropped, and its note with it.
    if (this.notes.dropIfStale(note) || !table || !holdersOf(rangeAt(table, position)).includes(self)) return;
    await remind({ position, hops: 0 });
  }
}
