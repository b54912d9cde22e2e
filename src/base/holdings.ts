/**
 * Bytes that wait on the other ends of connections. Past the limit, whoever has gone longest without progress is
 * evicted. Refusing newcomers instead would let a few idle connections shut everyone out.
 */
export class Holdings<Holder> {
  /** The stalest first. */
  private readonly held = new Map<Holder, number>();
  private total = 0;

  constructor(
    private readonly limitBytes: number,
    private readonly evict: (holder: Holder) => void,
  ) {}

  /** Holding less than before counts as progress. */
  set(holder: Holder, bytes: number): void {
    if (bytes < (this.held.get(holder) ?? 0)) this.release(holder);
    this.total += bytes - (this.held.get(holder) ?? 0);
    this.held.set(holder, bytes);
    if (this.total <= this.limitBytes) return;
    for (const stalest of this.held.keys()) {
      this.release(stalest);
      this.evict(stalest);
      if (this.total <= this.limitBytes) return;
    }
  }

  release(holder: Holder): void {
    this.total -= this.held.get(holder) ?? 0;
    this.held.delete(holder);
  }
}
