/** Ranges copied at once, as a newcomer and again as a replica that stays. The rest wait their turn. */
export const COPY_SLOTS = 2;
/** A range of a few items spends its time on round trips and syncs, which those that go together share. */
export const SMALL_SLOTS = 256;
/** That many ranges of this size fit in memory together. */
export const LIGHT_BYTES = 64 * 1024;

/** Lets a limited number of jobs run, in the order in which they asked. */
export class Slots<Job> {
  private readonly waiting = new Map<Job, () => void>();
  private running = 0;

  /** `limit` gives how many may run if this job is to begin now. */
  constructor(private readonly limit: (next: Job) => number) {}

  /** Never settles if the job is withdrawn before its turn. */
  async run(job: Job, work: () => Promise<void>): Promise<void> {
    await new Promise<void>((begin) => {
      this.waiting.set(job, begin);
      this.fill();
    });
    try {
      await work();
    } finally {
      this.running--;
      this.fill();
    }
  }

  withdraw(job: Job): void {
    this.waiting.delete(job);
  }

  /** Call it when the limit may have risen. */
  fill(): void {
    for (const [job, begin] of this.waiting) {
      if (this.running >= this.limit(job)) return;
      this.waiting.delete(job);
      this.running++;
      begin();
    }
  }
}
