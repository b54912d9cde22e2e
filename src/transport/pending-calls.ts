const FIRST_SLOTS = 16;

/**
 * A link's unanswered calls, by their consecutive ids. A `Map` that turns over this fast keeps its deleted entries
 * reachable from old tables, so that every request would outlive the young generation and be costly to collect.
 */
export class PendingCalls<Call extends { readonly id: number }> {
  size = 0;
  private slots: (Call | undefined)[] = new Array(FIRST_SLOTS).fill(undefined);
  /** Calls that were still unanswered when a later id came round to their slot. */
  private readonly lapped = new Map<number, Call>();

  add(call: Call): void {
    if (++this.size * 4 > this.slots.length) {
      const old = this.slots;
      this.slots = new Array(old.length * 2).fill(undefined);
      for (const each of old) if (each) this.place(each);
    }
    this.place(call);
  }

  /** Removes it too. */
  take(id: number): Call | undefined {
    const slot = id & (this.slots.length - 1);
    let call = this.slots[slot];
    if (call?.id === id) this.slots[slot] = undefined;
    else {
      call = this.lapped.get(id);
      this.lapped.delete(id);
    }
    if (call) this.size--;
    return call;
  }

  /** A copy, oldest first. */
  list(): Call[] {
    if (this.size === 0) return [];
    return [...this.lapped.values(), ...this.slots.filter((call) => call !== undefined)].sort((a, b) => a.id - b.id);
  }

  private place(call: Call): void {
    const slot = call.id & (this.slots.length - 1);
    const earlier = this.slots[slot];
    if (earlier) this.lapped.set(earlier.id, earlier);
    this.slots[slot] = call;
  }
}
