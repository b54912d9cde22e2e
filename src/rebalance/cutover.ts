import { retryDelay } from "../base/background-task.js";
import { sleep } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import { catchUpCall } from "../protocol/moves.js";
import { type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { versionKey } from "../ring/range-edits.js";
import type { Copier } from "./catch-up.js";
import { leadOf, mayCutOver, rangeOfVersion, versionOf } from "./evidence.js";
import type { MoveReporter } from "./move-reporter.js";

interface Gathering {
  readonly range: Range;
  readonly caughtUp: PeerId[];
  readonly errors: Map<PeerId, string>;
}

/** For the moves that this peer leads, gathers the new list's word that it has caught up, and asks for the cutover. */
export class Cutovers {
  private readonly gatherings = new Map<string, Gathering>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "maps" | "membership" | "links">,
    private readonly copier: Copier,
    private readonly ledger: MoveReporter,
  ) {}

  /** The peers that hold up a cutover by not answering, and why. */
  get errors(): Map<PeerId, string> {
    const waiting = [...this.gatherings.values()].filter(({ range, caughtUp }) => !mayCutOver(range, caughtUp));
    return new Map(waiting.flatMap(({ errors }) => [...errors]));
  }

  follow(): void {
    const { self, maps, membership } = this.parts;
    for (const [key, { range }] of this.gatherings)
      if (!rangeOfVersion(maps.current, range)) this.gatherings.delete(key);
    for (const range of rangesOf(maps.current)) {
      if (leadOf(range, (peer) => membership.liveness(peer) !== "dead") !== self) continue;
      if (this.gatherings.has(versionKey(range))) continue;
      const gathering = { range, caughtUp: [], errors: new Map() };
      this.gatherings.set(versionKey(range), gathering);
      void this.gather(gathering);
    }
  }

  private async gather(gathering: Gathering): Promise<void> {
    const { self } = this.parts;
    const { range } = gathering;
    if (!(await this.copier.caughtUp(range))) return;
    this.count(gathering, self);
    for (const peer of range.next ?? []) if (peer !== self) void this.pursue(gathering, peer);
  }

  private async pursue(gathering: Gathering, peer: PeerId): Promise<void> {
    const { maps, links, membership, clock } = this.parts;
    const { range, caughtUp, errors } = gathering;
    for (let tries = 0; rangeOfVersion(maps.current, range) && !mayCutOver(range, caughtUp); tries++) {
      try {
        const isCaughtUp = await links.ask(peer, catchUpCall, versionOf(range));
        errors.delete(peer);
        if (isCaughtUp) return this.count(gathering, peer);
      } catch (error) {
        errors.set(peer, `Could not ask ${membership.address(peer)} to catch up: ${messageOf(error)}`);
      }
      await sleep(clock, retryDelay(errors.has(peer) ? tries : 0));
    }
  }

  private count({ range, caughtUp }: Gathering, peer: PeerId): void {
    caughtUp.push(peer);
    if (mayCutOver(range, caughtUp)) this.ledger.caughtUp(range);
  }
}
