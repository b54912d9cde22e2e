import type { RoundParts } from "../forwarding/write-round.js";
import type { Agreement } from "../gossip/agreement.js";
import { type ClusterMap, memberById } from "../ring/cluster-map.js";
import { Copier } from "./catch-up.js";
import { Cleaner } from "./clean-up.js";
import { Cutovers } from "./cutover.js";
import { awaitRelease } from "./departure.js";
import { Driver } from "./driver.js";
import { Ledger } from "./ledger.js";
import { LoadTracker } from "./load.js";
import { moveReportCall } from "./move-calls.js";
import type { MoveReport } from "./report.js";
import { Throttle } from "./throttle.js";

/** One peer's part in every change of owners. Each part acts on what the map says, whenever it or liveness changes. */
export class Rebalancer {
  readonly load: LoadTracker;
  readonly driver: Driver;
  private readonly ledger: Ledger;
  private readonly copier: Copier;
  private readonly cutovers: Cutovers;
  private readonly cleaner: Cleaner;
  private isLeaving = false;
  private released: Promise<void> | undefined;

  constructor(
    private readonly parts: RoundParts,
    agreement: Agreement,
  ) {
    this.load = new LoadTracker(parts.clock);
    const throttle = new Throttle(parts, this.load);
    this.ledger = new Ledger(parts, agreement);
    this.copier = new Copier(parts, throttle);
    this.cutovers = new Cutovers(parts, this.copier, this.ledger);
    this.cleaner = new Cleaner(parts, throttle, this.ledger);
    this.driver = new Driver(parts, agreement, () => this.report());
  }

  start(): void {
    const { maps, membership, handlers } = this.parts;
    handlers.serve(moveReportCall, () => this.report());
    maps.onChange((_, previous) => this.follow(previous));
    membership.onChange(() => {
      this.cutovers.follow();
      this.driver.follow();
    });
    this.follow(undefined);
  }

  report(): MoveReport {
    const { copier, cutovers, cleaner, ledger } = this;
    return {
      epoch: this.parts.maps.current.epoch,
      copying: copier.pending,
      dropping: cleaner.pending.length,
      copiedBytes: copier.bytes,
      copiedItems: copier.items,
      stuck: copier.stuck || cutovers.error !== undefined,
      lastError: copier.lastError ?? cutovers.error ?? cleaner.error ?? ledger.error,
    };
  }

  /** For a peer that has learned that it is out. One that was removed as dead is missed by nobody, so it need not wait. */
  mayExit(): Promise<void> {
    this.released ??= this.isLeaving ? awaitRelease(this.parts) : Promise.resolve();
    return this.released;
  }

  private follow(previous: ClusterMap | undefined): void {
    const { self, maps } = this.parts;
    if (memberById(maps.current, self)?.state === "leaving") this.isLeaving = true;
    this.copier.follow();
    this.cutovers.follow();
    this.cleaner.follow(previous);
    this.driver.follow();
  }
}
