const NOTHING: readonly never[] = [];

/** One wait for news of an item. It ends at its first notice, so a watcher that does not ask again costs nothing. */
export class Subscription {
  hasEnded = false;
  private undos: readonly (() => void)[] = NOTHING;

  constructor(private readonly onNotice: () => void = () => {}) {}

  /** The item may have changed, or a notice may have been lost. */
  notify(): void {
    if (this.hasEnded) return;
    this.end();
    this.onNotice();
  }

  end(): void {
    const { undos } = this;
    this.hasEnded = true;
    this.undos = NOTHING;
    for (const undo of undos) undo();
  }

  /** Runs at once if it has ended already. */
  onEnd(undo: () => void): void {
    if (this.hasEnded) undo();
    // `push` would reserve room for 17, in each of a peer's many subscriptions.
    else this.undos = this.undos.concat(undo);
  }
}
