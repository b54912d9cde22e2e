import type { Clock, Timer } from "../base/clock.js";
import type { Memtables } from "./memtables.js";

const IDLE_MS = 20_000;
/** A memtable that is this full, and has hardly grown in `IDLE_MS`, is flushed: it frees memory and shortens a restart. */
const IDLE_FILL = 1 / 32;
/** With fewer reads than this in `IDLE_MS`, a large cache saves less than a thousandth of a core. */
const FEW_READS = 10_000;

/** Gives up the memtables's memory when writes, or reads, fall quiet. */
export class IdleWatch {
  private writeTimer: Timer | undefined;
  private readTimer: Timer | undefined;
  private reads = 0;
  private stopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly memtables: Memtables,
    /** The active memtable's weight, as a part of that at which it is sealed. */
    private readonly fill: () => number,
    private readonly rotate: () => void,
  ) {}

  watchWrites(): void {
    if (this.writeTimer || this.stopped || !this.gainsByFlush) return;
    const before = this.fill();
    this.writeTimer = this.clock.after(IDLE_MS, () => {
      this.writeTimer = undefined;
      const grown = this.fill() - before;
      if (grown >= 0 && grown < IDLE_FILL / 8) {
        this.memtables.renewCache();
        this.rotate();
      } else this.watchWrites();
    });
  }

  noteRead(): void {
    this.reads++;
    if (!this.readTimer) this.watchReads();
  }

  noteFlushed(): void {
    if (!this.gainsByFlush) this.memtables.renewCache();
    this.watchReads();
  }

  stop(): void {
    this.stopped = true;
    this.writeTimer?.cancel();
    this.readTimer?.cancel();
  }

  private watchReads(): void {
    const { memtables } = this;
    if (this.readTimer || this.stopped || !memtables.cache?.isCostly) return;
    this.reads = 0;
    this.readTimer = this.clock.after(IDLE_MS, () => {
      this.readTimer = undefined;
      if (this.reads < FEW_READS && !this.gainsByFlush) memtables.renewCache();
      // Emptied each time that it filled, it would cost a store that is far larger than itself a copy for every read.
      else if (this.reads >= FEW_READS && memtables.isCacheFull) memtables.emptyCache();
      this.watchReads();
    });
  }

  private get gainsByFlush(): boolean {
    return this.fill() >= IDLE_FILL || this.memtables.active.hasCostlyRoom;
  }
}
