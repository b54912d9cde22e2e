import { describePlace, type Place, type Violation } from "../history.js";
import { shortestCycles } from "./cycles.js";
import { dependenciesOf, describeCycle } from "./dependencies.js";
import type { Transaction } from "./history.js";
import { List } from "./list.js";

/**
 * Judges transactions on lists by strict serializability. It gives the reads that are wrong in themselves, and then the
 * cycles of dependencies, shortest first. A lost append shows only to a later read, so end a history by reading every key.
 */
export function checkSerializable(history: readonly Transaction[]): Violation[] {
  const lists = new Map<string, List>();
  const listAt = (place: Place): List => {
    const name = describePlace(place);
    const list = lists.get(name) ?? new List();
    lists.set(name, list);
    return list;
  };
  for (const by of history) for (const step of by.steps) if (step.type === "append") listAt(step).addAppend(by, step);

  // One whose outcome is unknown has committed if a committed read shows any append of its. It then joins this set, and
  // the loop comes to it in turn, since its reads and its other appends must hold too.
  const committed = new Set(history.filter(({ outcome }) => outcome === "ok"));
  for (const by of committed) {
    const own = new Map<List, string[]>();
    for (const step of by.steps) {
      const list = listAt(step);
      const earlier = own.get(list) ?? [];
      if (step.type === "append") own.set(list, [...earlier, step.element]);
      else if (step.list) for (const shown of list.addRead({ by, step }, step.list, earlier)) committed.add(shown.by);
    }
  }

  const byStart = [...committed].sort((a, b) => a.start - b.start);
  const cycles = shortestCycles(dependenciesOf(byStart, lists.values()));
  return [
    ...[...lists.values()].flatMap(({ violations }) => [...violations.values()]),
    ...cycles.map((cycle) => describeCycle(cycle, byStart)),
  ];
}
