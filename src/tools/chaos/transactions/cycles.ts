import type { Edge, Graph } from "./graph.js";

/**
 * The shortest cycle of each strongly connected component, the shortest of all first. A graph with no cycle takes linear
 * time. Only a component with no cycle of two is searched from every one of its vertices.
 */
export function shortestCycles<Cause, Target>(graph: Graph<Cause, Target>): Edge<Cause, Target>[][] {
  const cycles: Edge<Cause, Target>[][] = [];
  for (const component of components(graph.successors)) {
    const vertices = component.filter((node) => node < graph.vertices).sort((a, b) => a - b);
    if (vertices.length < 2) continue;
    const left = new Set(component);
    let best: Edge<Cause, Target>[] | undefined;
    for (const vertex of vertices) {
      best = cycleThrough(graph, vertex, left, best?.length ?? Number.POSITIVE_INFINITY) ?? best;
      if (best?.length === 2) break;
      // No shorter cycle passes through it, so later searches need not.
      left.delete(vertex);
    }
    if (best) cycles.push(best);
  }
  return cycles.sort((a, b) => a.length - b.length);
}

/** A breadth-first search among the nodes `within`, for a cycle of fewer edges than `limit`. */
function cycleThrough<Cause, Target>(
  graph: Graph<Cause, Target>,
  source: number,
  within: ReadonlySet<number>,
  limit: number,
): Edge<Cause, Target>[] | undefined {
  const reachedBy = new Map<number, Edge<Cause, Target>>();
  const entered = new Set<number>();
  const enter = (slot: number): boolean => within.has(slot) && entered.size < entered.add(slot).size;
  for (let frontier = [source], length = 1; frontier.length > 0 && length < limit; length++) {
    const next: number[] = [];
    for (const vertex of frontier) {
      for (const edge of graph.edgesFrom(vertex, enter)) {
        if (edge.to === source) return pathTo(edge, reachedBy);
        if (reachedBy.has(edge.to) || !within.has(edge.to)) continue;
        reachedBy.set(edge.to, edge);
        next.push(edge.to);
      }
    }
    // The source's own runs may pass its slots, and the way back from another vertex leads through those same slots.
    if (length === 1) entered.clear();
    frontier = next;
  }
  return undefined;
}

function pathTo<E extends { readonly from: number }>(last: E, reachedBy: ReadonlyMap<number, E>): E[] {
  const path: E[] = [];
  for (let edge: E | undefined = last; edge; edge = reachedBy.get(edge.from)) path.push(edge);
  return path.reverse();
}

/** Tarjan's strongly connected components, of two nodes or more. A long history would overflow the stack of a recursion. */
function* components(successors: readonly (readonly number[])[]): Generator<number[]> {
  const PLACED = successors.length + 1;
  // A node's rank is its height on the stack, from 1. It is 0 before the visit, and `PLACED` once it has a component.
  const ranks = new Int32Array(successors.length);
  const stack: number[] = [];
  const path: { readonly node: number; taken: number; lowest: number }[] = [];
  const visit = (node: number): void => {
    ranks[node] = stack.push(node);
    path.push({ node, taken: 0, lowest: stack.length });
  };
  for (let root = 0; root < successors.length; root++) {
    if (ranks[root] === 0) visit(root);
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const next = successors[top.node]?.[top.taken++];
      if (next !== undefined) {
        if (ranks[next] === 0) visit(next);
        else top.lowest = Math.min(top.lowest, ranks[next] as number);
        continue;
      }
      path.pop();
      const parent = path.at(-1);
      if (parent) parent.lowest = Math.min(parent.lowest, top.lowest);
      if (top.lowest !== ranks[top.node]) continue;
      const component = stack.splice(top.lowest - 1);
      for (const node of component) ranks[node] = PLACED;
      if (component.length > 1) yield component;
    }
  }
}
