import { invariant } from "../../../base/errors.js";
import { mayHaveHappened, type Violation, type ViolationKind } from "../history.js";
import { type Append, anomaly, type Read, type Taken, type Transaction } from "./history.js";

export interface Appended extends Taken<Append> {
  /** The same transaction's neighbouring appends to this key. */
  readonly previous: Appended | undefined;
  next: Appended | undefined;
  /** Its index in the list, once a read has shown it. */
  index: number | undefined;
}

export interface Seen extends Taken<Read> {
  readonly length: number;
}

/** All that is known of one key. In a correct history every read of it is a prefix of the longest. */
export class List {
  readonly appends = new Map<string, Appended>();
  /** As the longest read shows them. */
  readonly order: Appended[] = [];
  /** Those that fit `order`. */
  readonly reads: Seen[] = [];
  /** The first of each kind. One bad append spoils every later read, and those say nothing new. */
  readonly violations = new Map<ViolationKind, Violation>();
  private longest: Transaction | undefined = undefined;
  private latest: Appended | undefined = undefined;

  /** A transaction's appends come together, and in order. */
  addAppend(by: Transaction, step: Append): void {
    invariant(!this.appends.has(step.element), "a workload to append no element twice");
    const previous = this.latest?.by === by ? this.latest : undefined;
    this.latest = { by, step, previous, next: undefined, index: undefined };
    if (previous) previous.next = this.latest;
    this.appends.set(step.element, this.latest);
  }

  /** Takes a read of a committed transaction, whose `own` appends came before it. Returns the appends first shown by it. */
  addRead(read: Taken<Read>, list: readonly string[], own: readonly string[]): Appended[] {
    const { order } = this;
    let shared = 0;
    while (shared < list.length && list[shared] === order[shared]?.step.element) shared++;
    const violation = this.flawInElements(read, list, shared) ?? this.flawInWhole(read, list, shared, own);
    if (violation) {
      if (!this.violations.has(violation.kind)) this.violations.set(violation.kind, violation);
      return [];
    }
    this.reads.push({ by: read.by, step: read.step, length: list.length });
    const shown = list.slice(shared).map((element) => this.appends.get(element) as Appended);
    for (const append of shown) append.index = order.push(append) - 1;
    if (shown.length > 0) this.longest = read.by;
    return shown;
  }

  /** The first `shared` elements were checked with an earlier read. */
  private flawInElements({ by, step }: Taken<Read>, list: readonly string[], shared: number): Violation | undefined {
    const met = new Set<string>();
    for (const [offset, element] of list.slice(shared).entries()) {
      const append = this.appends.get(element);
      const shown = JSON.stringify(element);
      if (!append) return anomaly("phantom value", step, `T1 read ${shown}, which nobody appended`, by);
      const flaw = (kind: ViolationKind, what: string): Violation =>
        anomaly(kind, step, `T2 read ${shown} ${what}`, append.by, by);
      if (!mayHaveHappened(append.by)) return flaw("aborted read", 'of T1, whose failure means "did not happen"');
      if (met.has(element) || (append.index ?? shared) < shared) return flaw("duplicate append", "of T1 twice");
      if (append.previous && append.previous.step.element !== list[shared + offset - 1])
        return flaw("incompatible orders", "of T1, but not straight after T1's earlier append");
      met.add(element);
    }
    return undefined;
  }

  private flawInWhole(
    { by, step }: Taken<Read>,
    list: readonly string[],
    shared: number,
    own: readonly string[],
  ): Violation | undefined {
    const others = list.length - own.length;
    const last = others > 0 ? this.appends.get(list[others - 1] as string) : undefined;
    if (own.some((element, at) => list[others + at] !== element) || last?.by === by)
      return anomaly("read that missed its own writes", step, "T1's read must end with just its earlier appends", by);
    if (last?.next) {
      const explanation = `T2 read ${JSON.stringify(last.step.element)} of T1 without T1's next append`;
      return anomaly("intermediate read", step, explanation, last.by, by);
    }
    const rival = this.order[shared];
    if (!rival || shared === list.length) return undefined;
    const [first, second] = [rival.step.element, list[shared]].map((element) => JSON.stringify(element));
    const explanation = `Element ${shared + 1} of the list is ${first} for T1 and ${second} for T2`;
    return anomaly("incompatible orders", step, explanation, this.longest as Transaction, by);
  }
}
