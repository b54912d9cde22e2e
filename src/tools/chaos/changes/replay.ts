import type { Change } from "../../../client/changes/changes.js";
import type { ListedItem } from "../../../client/items.js";
import { describePlace, type Place, type Violation, type ViolationKind } from "../history.js";

interface Replayed {
  readonly place: Place;
  /** The stored bytes, one to a character. `undefined` while it is absent. */
  readonly value: string | undefined;
  readonly version: string;
  readonly expiresAt: Date | undefined;
}

const textOf = (bytes: Uint8Array | undefined): string | undefined => bytes && Buffer.from(bytes).toString("latin1");
const shown = (value: string | undefined): string => value?.slice(0, 80) ?? "absent";

/** A table as one consumer has rebuilt it from its changes. Each must follow from the one before it. */
export class Replay {
  readonly violations: Violation[] = [];
  /** Whether it has had every change since the table was empty. Otherwise it knows only the items changed since a gap. */
  isWhole = true;
  count = 0;
  private readonly items = new Map<string, Replayed>();
  /** Of every put. No two have the same, and each is tied to its key. */
  private readonly versions = new Set<string>();

  constructor(readonly table: string) {}

  apply(change: Change<Uint8Array>): void {
    const { type, key, sort, version, expiresAt } = change;
    const place = { table: this.table, key, sort };
    const name = describePlace(place);
    const known = this.items.get(name);
    const [previous, value] = [textOf(change.previous), textOf(change.value)];
    if (type === "put" && this.versions.has(name + version)) {
      this.report("repeated change", place, `The put of ${shown(value)} came twice`);
    } else if ((known || this.isWhole) && previous !== known?.value) {
      const what = `A ${type} replaced ${shown(previous)}, but the change before it left ${shown(known?.value)}`;
      this.report("change out of order", place, what);
    } else if (type !== "put" && (previous === undefined || (type === "expire" && known && !known.expiresAt))) {
      this.report("phantom change", place, `A ${type} came for an item that was absent, or had no expiry`);
    }
    this.count++;
    if (type === "put") this.versions.add(name + version);
    this.items.set(name, { place, value, version, expiresAt });
  }

  /** Some changes were never read. If the log has `ended`, the table may also have gone back. */
  skip(ended: boolean): void {
    this.isWhole = false;
    this.items.clear();
    if (ended) this.versions.clear();
  }

  /** The items that should have expired by this time. */
  overdue(now: number): Violation[] {
    const lapsed = [...this.items.values()].filter(({ expiresAt }) => expiresAt && expiresAt.getTime() < now);
    return lapsed.map(({ place }) => found("lost change", place, "It is past its expiry, and no change has said so"));
  }

  differences(listed: readonly ListedItem<Uint8Array>[]): Violation[] {
    const left = new Map(this.items);
    const wrong = listed.flatMap(({ key, sort, value, version }) => {
      const place = { table: this.table, key, sort };
      const known = left.get(describePlace(place));
      left.delete(describePlace(place));
      const isSame = known ? known.value === textOf(value) && known.version === version : !this.isWhole;
      return isSame ? [] : mismatch(place, textOf(value), known?.value);
    });
    const extra = [...left.values()].filter(({ value }) => value !== undefined);
    return [...wrong, ...extra.map(({ place, value }) => mismatch(place, undefined, value))];
  }

  private report(kind: ViolationKind, place: Place, explanation: string): void {
    this.violations.push(found(kind, place, explanation));
  }
}

function mismatch(place: Place, stored: string | undefined, replayed: string | undefined): Violation {
  return found("lost change", place, `The table has ${shown(stored)}, and replaying its log gives ${shown(replayed)}`);
}

export function found(kind: ViolationKind, place: Place, explanation: string): Violation {
  return { ...place, kind, explanation, history: [] };
}
