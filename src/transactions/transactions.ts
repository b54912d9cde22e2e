import { toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { TOMBSTONE } from "../model/content.js";
import { abortCall, commitCall, forgetCall, lookUpCall, type Verdict } from "../protocol/decisions.js";
import type { TransactionReport } from "../protocol/status.js";
import {
  type Conflict,
  type LaterStep,
  type Look,
  lookCall,
  type Prepared,
  type PrepareRequest,
  prepareCall,
  releaseCall,
  resolveCall,
} from "../protocol/transactions.js";
import type { StrongRouter } from "../replication/strong/router.js";
import type { KeyStateMachine, Sighting } from "../replication/strong/state-machine.js";
import type { Step, Task } from "../replication/strong/tasks.js";
import type { UnfinishedWork } from "../replication/work/unfinished-work.js";
import type { Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import type { Call, Waiter } from "../transport/call.js";
import { abort, commit, forget, isCommitted } from "./decision-steps.js";
import { type Blocked, prepare, resolve } from "./item-steps.js";
import { Resolver } from "./resolver.js";
import type { Sends } from "./sends.js";
import { notSettled, Settler, SIGHT } from "./settler.js";
import { validateCommit, validatePrepare, validateStep } from "./validation.js";
import { Waiting } from "./waiting.js";

/** A peer's part in transactions, as the owner of items and of deciding records. The client drives the rest. */
export class Transactions {
  private commits = 0;
  private conflicts = 0;
  private readonly sends = {} as Sends;
  private readonly settler: Settler;
  private readonly waiting: Waiting;

  constructor(
    private readonly parts: Pick<Parts, "clock" | "log" | "maps">,
    private readonly router: StrongRouter,
    private readonly work: UnfinishedWork,
  ) {
    this.settler = new Settler(router, this.sends);
    this.waiting = new Waiting(parts, router, this.settler);
    work.add(this.waiting);
    work.add(new Resolver(parts, this.sends));
    router.owner.intents = {
      read: (position, sighting, caller) => this.readPast(position, sighting, caller),
      wait: (position, intent, task) => this.waiting.add(position, intent, task),
    };
  }

  report(): TransactionReport {
    const { commits, conflicts } = this;
    return { commits, conflicts, aborted: this.settler.aborted, lingering: this.work.lingering };
  }

  serve(): void {
    const { router, sends, parts } = this;
    router.on(lookCall, ({ position, withValue }, caller) => {
      const fail: typeof caller.fail = (error) => caller.fail(error);
      const reply = (look: Look): void => caller.reply(withValue ? look : { ...look, content: TOMBSTONE });
      router.owner.step(position, SIGHT, {
        reply: (sighting) => (sighting.intent ? this.readPast(position, sighting, { reply, fail }) : reply(sighting)),
        fail,
      });
    });
    router.on(prepareCall, (request, caller, table) => {
      validatePrepare(parts, table, request);
      this.prepare(request, caller);
    });
    router.on(commitCall, (request, caller, table) => {
      validateCommit(parts, table, request);
      const run = (machine: KeyStateMachine, generation: number): Verdict & { isNew: boolean } => {
        const { outcome, through, isNew } = commit(machine, request);
        return { outcome, through, generation, isNew };
      };
      const reply = (verdict: ReturnType<typeof run>): void => {
        if (verdict.isNew) this.commits++;
        else if (verdict.outcome === "aborted") this.conflicts++;
        caller.reply(verdict);
      };
      this.inEpoch(request, caller, () =>
        router.owner.step(request.position, { writes: true, run }, { reply, fail: (error) => caller.fail(error) }),
      );
    });
    sends.resolve = this.serveEnd(resolveCall, true);
    sends.release = this.serveEnd(releaseCall, false);
    sends.abort = this.serveVerdict(abortCall, true, abort);
    sends.lookUp = this.serveVerdict(lookUpCall, false, (machine, stamp) =>
      isCommitted(machine, stamp) ? "committed" : "unknown",
    );
    sends.forget = this.serveVerdict(forgetCall, true, (machine, stamp) => {
      forget(machine, stamp);
      return "unknown";
    });
  }

  private readPast(position: Position, sighting: Sighting, caller: Waiter<Look, void>): void {
    this.settler.read(position, sighting).then(
      (look) => caller.reply(look),
      (error: unknown) => caller.fail(notSettled(error)),
    );
  }

  private prepare(request: PrepareRequest, caller: Waiter<Prepared | Conflict, void>): void {
    const { position, attempt, commands } = request;
    const step: Step<Prepared | Conflict | Blocked> = {
      writes: true,
      beginsLifetime: commands.some(({ ttlMs, initialTtlMs }) => ttlMs > 0 || initialTtlMs > 0),
      run: (machine, generation) => prepare(machine, request, generation),
    };
    const reply = (reply: Prepared | Conflict | Blocked): void => {
      if (reply.outcome === "conflict") this.conflicts++;
      if (reply.outcome === "blocked") this.waiting.add(position, reply.intent, task, attempt);
      else caller.reply(reply);
    };
    const task: Task = { change: undefined, step, caller: { reply, fail: (error) => caller.fail(error) } };
    this.router.owner.submit(position, task);
  }

  private serveEnd(call: typeof resolveCall, isCommitted: boolean): Sends["resolve"] {
    const { router, waiting } = this;
    return this.serveStep(call, ({ position, stamp }, caller) => {
      router.owner.step(
        position,
        { writes: true, run: (machine, generation) => ({ generation, wasHeld: resolve(machine, stamp, isCommitted) }) },
        {
          reply(resolved) {
            // A writer may have met the intent in a round that was under way.
            waiting.wake(position, stamp);
            caller.reply(resolved);
          },
          fail: (error) => caller.fail(error),
        },
      );
      // Right behind the step, so that no newcomer takes the item from those that have waited.
      waiting.wake(position, stamp);
    });
  }

  private serveVerdict(
    call: typeof abortCall,
    writes: boolean,
    judge: (machine: KeyStateMachine, stamp: LaterStep["stamp"]) => Verdict["outcome"],
  ): Sends["abort"] {
    return this.serveStep(call, ({ position, stamp }, caller) => {
      const run = (machine: KeyStateMachine, generation: number): Verdict => ({
        outcome: judge(machine, stamp),
        generation,
        through: 0,
      });
      this.router.owner.step(position, { writes, run }, caller);
    });
  }

  private serveStep<Reply>(
    call: Call<LaterStep, Reply>,
    take: (step: LaterStep, caller: Waiter<Reply, void>) => void,
  ): (step: LaterStep) => Promise<Reply> {
    return this.router.on(call, (step, caller, table: Table) => {
      validateStep(this.parts, table, step);
      this.inEpoch(step, caller, () => take(step, caller));
    });
  }

  /**
   * An earlier step may have come after a backup's cut. If this one were committed under an older generation, the backup
   * would hold it without that step. A frame's epoch cannot rule that out, since its sender may lack the map too.
   */
  private inEpoch({ generation }: LaterStep, caller: Waiter<never, void>, take: () => void): void {
    const { maps } = this.parts;
    if (generation <= maps.current.epoch) take();
    else maps.reach(generation, TIMEOUT_MS.mapWait).then(take, (error: unknown) => caller.fail(toRingletError(error)));
  }
}
