import type { IncomingMessage } from "node:http";
import { StoppableClock, systemClock } from "../../base/clock.js";
import { messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { counter, gauge, type Metric } from "../../base/metric.js";
import { realTimers } from "../../base/timers.js";
import { ANONYMOUS } from "../admission.js";
import type { Token } from "../secrets.js";
import type { Security } from "../security.js";
import { Audit } from "./audit.js";
import { Bearers, type Surroundings } from "./bearers.js";

const DAY_MS = 86_400_000;

/** What one port keeps of its callers' tokens, and what it says of them and of its files. */
export class PortAccess {
  readonly bearers: Bearers;
  private readonly audit: Audit;
  /** Its timers only write to the log, so they keep no process alive. */
  private readonly clock = new StoppableClock({
    ...systemClock,
    after: (delayMs, action) => realTimers.after(delayMs, action, false),
  });

  constructor(
    private readonly security: Security,
    private readonly log: Log,
    surroundings: Omit<Surroundings, "audit">,
  ) {
    this.audit = new Audit(this.clock, log);
    this.bearers = new Bearers({ ...surroundings, audit: this.audit });
  }

  /** A gateway is in no status, so its log is where it can say that its certificate is running out. */
  warnDaily(): void {
    this.warn();
    this.clock.after(DAY_MS, () => this.warnDaily());
  }

  /** If a file is bad, it logs that, changes nothing and throws. */
  reload(): void {
    const { security, log } = this;
    try {
      security.reload();
    } catch (error) {
      log.error({}, `Could not reload, so the old secrets and certificates stay in use. ${messageOf(error)}`);
      throw error;
    }
    const cutOff = this.bearers.holdTo((id) => (id === ANONYMOUS.id ? ANONYMOUS : security.secrets?.withId(id)));
    for (const label of cutOff) log.info({}, `Closed the connections of the ${label}, which was removed or changed`);
    log.info({}, "Reloaded the secrets and certificates");
    this.warn();
  }

  /** The path is left out, since a token may have been put there by mistake. */
  logRefusal({ method, socket }: IncomingMessage, { message }: Error, token?: Token): void {
    this.audit.refused(token, `a ${method} request`, message, socket.remoteAddress);
  }

  metrics(): Metric[] {
    const { reloadFailure, expiresAt } = this.security;
    return [
      counter("refusals_total", "Attempts refused over a token", [{ labels: {}, value: this.audit.refusals }]),
      gauge("reload_failed", "1 if the latest reload kept the old files", reloadFailure !== undefined),
      gauge("certificate_remaining_seconds", "Until its certificate expires", (expiresAt - Date.now()) / 1000),
    ];
  }

  close(): Promise<void> {
    this.clock.stop();
    return this.bearers.close();
  }

  private warn(): void {
    for (const problem of this.security.problems()) this.log.warn({}, `This process ${problem}`);
  }
}
