import { BackgroundTask, retryDelay } from "../base/background-task.js";
import { invariant, messageOf } from "../base/errors.js";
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

/** For the moves that this peer leads, asks the new replicas whether they have caught up, then for the cutover. */
export class Cutovers {
  private readonly gatherings = new Map<string, Gathering>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "log" | "maps" | "membership" | "links">,
    private readonly copier: Copier,
    private readonly reporter: MoveReporter,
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
    for (const peer of range.next ?? []) if (peer !== self) this.askUntilCaughtUp(gathering, peer);
  }

  private askUntilCaughtUp(gathering: Gathering, peer: PeerId): void {
    const { maps, links, membership } = this.parts;
    const { range, caughtUp, errors } = gathering;
    const task: BackgroundTask = new BackgroundTask(this.parts, "ask a peer to catch up", async () => {
      if (!rangeOfVersion(maps.current, range) || mayCutOver(range, caughtUp)) return;
      const isCaughtUp = await links.ask(peer, catchUpCall, versionOf(range)).catch((error: unknown) => {
        errors.set(peer, `Could not ask ${membership.address(peer)} to catch up: ${messageOf(error)}`);
        throw error;
      });
      errors.delete(peer);
      return isCaughtUp ? this.count(gathering, peer) : task.wake(retryDelay(0));
    });
    task.wake();
  }

  private count({ range, caughtUp }: Gathering, peer: PeerId): void {
    invariant(range.next?.includes(peer) === true, "only the new list to count towards a cutover");
    caughtUp.push(peer);
    if (mayCutOver(range, caughtUp)) this.reporter.caughtUp(range);
  }
}
