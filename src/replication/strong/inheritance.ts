import type { Position } from "../../ring/position.js";

/**
 * An owner _inherits_ the changes in a record of an earlier ballot. Between reading that record and storing it again, they
 * may be in no replica's store, since repair can spread the earlier owner's clearing. This lets trimming allow for that.
 */
export class Inheritance {
  /** Rounds that have stored inherited changes again. */
  count = 0;
  /** Who waits for each key's round. */
  readonly awaited = new Map<Position, (() => void)[]>();

  constructor(
    private readonly bootedAt: number,
    private readonly busyKeys: () => Iterable<Position>,
  ) {}

  /** Waits for the rounds under way on these keys. The answer stays the same only if nothing is inherited, or forgotten. */
  async settle(isWanted: (position: Position) => boolean): Promise<string> {
    const { awaited } = this;
    const ended = (position: Position): Promise<void> =>
      new Promise((done) => awaited.set(position, [...(awaited.get(position) ?? []), done]));
    await Promise.all([...this.busyKeys()].filter(isWanted).map(ended));
    return `${this.bootedAt} ${this.count}`;
  }

  endRound(position: Position): void {
    for (const done of this.awaited.get(position) ?? []) done();
    this.awaited.delete(position);
  }
}
