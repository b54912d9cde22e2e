/** `from` must come before `to`. `cause` and `target` are what the two were given with. */
export interface Edge<Cause, Target> {
  readonly from: number;
  readonly to: number;
  readonly cause: Cause;
  readonly target: Target;
}

/** The slots from `start` up to `end`, which is left out. */
export interface Chain {
  readonly start: number;
  readonly end: number;
}

/**
 * A directed graph whose edges come in runs. "Before every later append" and "before all that began afterwards" would
 * each take a quadratic number of edges. So targets are put in a _chain_ of slots, each of which leads to its vertex and
 * to the next slot, and one arrow to a slot stands for an edge to every vertex from there on.
 *
 * Vertices are numbered from 0, and slots after them. An edge from a vertex to itself means nothing.
 */
export class Graph<Cause, Target> {
  /** Of a slot: its vertex, and then any next slot. */
  readonly successors: number[][];
  private readonly causes: Cause[][];
  private readonly targets: Target[] = [];

  constructor(readonly vertices: number) {
    this.successors = Array.from({ length: vertices }, () => []);
    this.causes = Array.from({ length: vertices }, () => []);
  }

  addChain(targets: readonly Target[], vertexOf: (target: Target) => number): Chain {
    const start = this.successors.length;
    const end = start + targets.length;
    for (const target of targets) {
      const next = this.successors.length + 1;
      this.successors.push(next < end ? [vertexOf(target), next] : [vertexOf(target)]);
      this.targets.push(target);
    }
    return { start, end };
  }

  /** Adds an edge to every target of the chain but the first `skipped`. */
  addEdges(from: number, { start, end }: Chain, skipped: number, cause: Cause): void {
    if (start + skipped >= end) return;
    this.successors[from]?.push(start + skipped);
    this.causes[from]?.push(cause);
  }

  /** The edges from a vertex. Each run stops at the first slot that `enter` refuses. */
  *edgesFrom(from: number, enter: (slot: number) => boolean): Generator<Edge<Cause, Target>> {
    for (const [at, first] of (this.successors[from] as number[]).entries()) {
      const cause = this.causes[from]?.[at] as Cause;
      for (let slot: number | undefined = first; slot !== undefined && enter(slot); ) {
        const [to, next] = this.successors[slot] as [number, number?];
        if (to !== from) yield { from, to, cause, target: this.targets[slot - this.vertices] as Target };
        slot = next;
      }
    }
  }
}
