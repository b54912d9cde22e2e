import { messageOf, RingletError } from "../../base/errors.js";
import { CUT_MS, TIMEOUT_MS } from "../../base/timings.js";
import { turnToScan } from "../../forwarding/fetching.js";
import type { Parts } from "../../forwarding/parts.js";
import type { CutPage, Lease, PinPageRequest } from "../../protocol/cuts.js";
import type { Snapshot } from "../../storage/snapshot.js";

/** Each pin may keep a memtable, and files that compaction has replaced. Past this, a new cut gets no pin here. */
export const MAX_PINS = 4;

/** What this peer held as it switched maps. Epochs may be skipped, so it serves every cut in (`after`, `through`]. */
interface Pin {
  readonly after: number;
  readonly through: number;
  readonly snapshot: Promise<Snapshot>;
  readonly wallTime: number;
  readonly takenAt: number;
  /** When each cut's lease ends, by its epoch. The pin goes with the last. */
  readonly leases: Map<number, number>;
  /** What releases each cut, by its epoch. A cut that nobody has claimed here goes only when its lease ends. */
  readonly tickets: Map<number, string>;
}

/** This peer's part in cuts. Pins are kept in memory only, so a restart loses them. */
export class Pins {
  private readonly pins = new Set<Pin>();

  /** Make it before any other listener to the map, which might change records in the turn of the switch. */
  constructor(private readonly parts: Pick<Parts, "clock" | "log" | "maps" | "store" | "reach">) {
    const { maps, store } = parts;
    maps.onChange(({ cutEpoch = 0 }, previous) => {
      if (cutEpoch > previous.epoch && this.count < MAX_PINS) this.pin(previous.epoch, cutEpoch);
    });
    // A directory that was put back may pass a cut before anyone notices. Its pin lacks writes, even once it is mended.
    store.damage.onLoss(() => {
      if (store.damage.stateLoss !== undefined) for (const pin of this.pins) this.drop(pin, "its data is out of date");
    });
  }

  get count(): number {
    return this.pins.size;
  }

  /** Resolves with the wall time of the pin, once all that it holds is synced. */
  async lease({ epoch, ticket, action }: Lease): Promise<number> {
    await this.parts.maps.reach(epoch, TIMEOUT_MS.mapWait);
    const pin = this.renewed(epoch);
    if (action === "claim") pin.tickets.set(epoch, ticket);
    if (action !== "release") await pin.snapshot;
    else if (pin.tickets.get(epoch) === ticket && pin.leases.delete(epoch) && pin.leases.size === 0) this.drop(pin);
    return pin.wallTime;
  }

  async page({ epoch, span }: PinPageRequest): Promise<CutPage> {
    const snapshot = await this.renewed(epoch).snapshot;
    await turnToScan(this.parts);
    // The pin may have gone during either wait.
    this.renewed(epoch);
    return snapshot.page(span);
  }

  private renewed(epoch: number): Pin {
    const { reach, clock } = this.parts;
    if (reach.doubt) throw reach.doubt;
    const pin = [...this.pins].find(({ after, through }) => after < epoch && epoch <= through);
    if (!pin) throw new RingletError("unavailable", "It has restarted, or has had to give up its snapshot");
    pin.leases.set(epoch, clock.elapsed() + CUT_MS.lease);
    return pin;
  }

  /** In the turn of the switch, so that it has every write accepted under an earlier generation, and no later one. */
  private pin(after: number, through: number): void {
    const { store, clock } = this.parts;
    const takenAt = clock.elapsed();
    const leases = new Map([[through, takenAt + CUT_MS.lease]]);
    const tickets = new Map<number, string>();
    const pin = { after, through, snapshot: store.snapshot(), wallTime: clock.now(), takenAt, leases, tickets };
    this.pins.add(pin);
    pin.snapshot.catch((error: unknown) => this.drop(pin, messageOf(error)));
    this.watch(pin);
  }

  private watch(pin: Pin): void {
    const { store, clock } = this.parts;
    const now = clock.elapsed();
    for (const [epoch, end] of pin.leases) if (end <= now) pin.leases.delete(epoch);
    if (pin.leases.size === 0) this.drop(pin, "no backup is asking for it");
    else if (now - pin.takenAt >= CUT_MS.longest) this.drop(pin, "the backup has run for too long");
    // The disk may be full of the very files that are pinned, and requests come before a backup.
    else if (store.failure !== undefined) this.drop(pin, `the disk is failing: ${store.failure}`);
    if (this.pins.has(pin)) clock.after(CUT_MS.check, () => this.watch(pin));
  }

  private drop(pin: Pin, reason?: string): void {
    if (!this.pins.delete(pin)) return;
    if (reason) this.parts.log.warn({ epoch: pin.through }, `Gave up a backup's snapshot, as ${reason}`);
    pin.snapshot.then((snapshot) => snapshot.release()).catch(() => {});
  }
}
