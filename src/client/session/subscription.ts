/** A peer may hold 200,000 subscriptions, and an object takes half the memory of a closure. */
export type Undo = (() => void) | { undo(): void };

const NOTHING: readonly Undo[] = [];

/** One wait for news of an item. It ends at its first notice, so a watcher that does not ask again costs nothing. */
export class Subscription {
  hasEnded = false;
  private undos = NOTHING;

  constructor(private readonly listener?: { onNotice(): void }) {}

  /** The item may have changed, or a notice may have been lost. */
  notify(): void {
    if (this.hasEnded) return;
    this.end();
    this.listener?.onNotice();
  }

  end(): void {
    const { undos } = this;
    this.hasEnded = true;
    this.undos = NOTHING;
    for (const undo of undos) run(undo);
  }

  /** Runs at once if it has ended already. */
  onEnd(undo: Undo): void {
    if (this.hasEnded) run(undo);
    // `push` would reserve room for 17.
    else this.undos = this.undos.concat([undo]);
  }
}

function run(undo: Undo): void {
  if (typeof undo === "function") undo();
  else undo.undo();
}
