import type { Store } from "../storage/store.js";
import type { JournalPoint } from "../transport/handlers.js";
import { type Boot, savedBoots } from "./saved-state.js";

/** A witness that last saw an earlier boot than these proves nothing. */
const MAX_BOOTS = 100;
/** Other witnesses may have seen later boots of the lost past than the one that spoke. They must not start a second refill. */
const BOOT_LEAP = 1000;

/** The runs of a peer on this directory, and where in the journal each of them ended. */
export class Boots {
  /** In order of number, with no gap. */
  private earlier: Boot[];
  private number: number;
  private savedNumber: number | undefined = undefined;

  /** Make it before the first write to the store, while the journal still ends where the last boot left it. */
  constructor(
    private readonly store: Store,
    private readonly id: string,
  ) {
    const saved = savedBoots.read(store);
    this.earlier = saved ? [...saved.earlier, { ...saved.current, end: store.journalEnd }].slice(-MAX_BOOTS) : [];
    this.number = (saved?.current.number ?? 0) + 1;
  }

  /** Nothing until this boot is on disk: after a crash, a witness that named it would make the directory look put back. */
  get point(): JournalPoint | undefined {
    return this.savedNumber === this.number ? this.current : undefined;
  }

  /** Whether a witness has seen this peer somewhere that this directory has never been. */
  lacks(seen: JournalPoint): boolean {
    const boots = [...this.earlier, this.current];
    if (boots.every(({ number }) => number > seen.number)) return false;
    return !boots.some((boot) => boot.number === seen.number && boot.id === seen.id && !isBeyond(seen, boot));
  }

  /** For a directory that has been given up as lost. What witnesses saw before then no longer counts against it. */
  forget(seen: JournalPoint): void {
    this.earlier = [];
    this.number = Math.max(this.number, seen.number) + BOOT_LEAP;
  }

  /** `peer` is a second copy of the peer's id, for when the first is damaged. */
  async save(peer: string): Promise<void> {
    const { id, number, earlier } = this;
    await savedBoots.write(this.store, { peer, earlier, current: { id, number } });
    this.savedNumber = number;
  }

  private get current(): Boot {
    return { id: this.id, number: this.number, end: this.store.journalEnd };
  }
}

export function isBeyond(a: JournalPoint, b: JournalPoint): boolean {
  return (a.number - b.number || a.end[0] - b.end[0] || a.end[1] - b.end[1]) > 0;
}
