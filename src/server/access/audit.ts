import type { Clock } from "../../base/clock.js";
import type { Log } from "../../base/log.js";
import type { Grant } from "./grant.js";

const WINDOW_MS = 60_000;
/** For each token in each window. Past these, lines are counted and not written. */
const MAX_LINES = { refusals: 10, orders: 100 };
const MAX_DETAIL_CHARACTERS = 300;

type Kind = keyof typeof MAX_LINES;

/**
 * Logs refusals and orders. Each token has its own allowance of each, and all callers with no valid token share one. So
 * no flood can fill the disk, or crowd out another's lines.
 */
export class Audit {
  refusals = 0;
  private readonly windows = new Map<string, { lines: number; latest: string }>();

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** There is no `grant` if the caller gave no valid token. `from` is its address, where that is known. */
  refused(grant: Grant | undefined, what: string, why: string, from?: string): void {
    this.refusals++;
    const line = `Refused ${printable(what)} to ${whoIs(grant)}: ${printable(why)}`;
    if (this.hasRoom("refusals", grant, line)) this.log.warn({ token: grant?.name, from }, line);
  }

  ordered(grant: Grant, what: string, request: unknown): void {
    const detail = request === undefined || request === null ? "" : ` ${printable(JSON.stringify(request))}`;
    const line = `Order from ${whoIs(grant)}: ${what}${detail}`;
    if (this.hasRoom("orders", grant, line)) this.log.info({ token: grant.name }, line);
  }

  private hasRoom(kind: Kind, grant: Grant | undefined, line: string): boolean {
    const subject = `${kind} of ${whoIs(grant)}`;
    const window = this.windows.get(subject) ?? this.open(subject, MAX_LINES[kind], grant);
    // A repair or a verify is asked for again and again until it is done.
    if (kind === "orders" && line === window.latest) return false;
    window.latest = line;
    return ++window.lines <= MAX_LINES[kind];
  }

  private open(subject: string, most: number, grant: Grant | undefined): { lines: number; latest: string } {
    const window = { lines: 0, latest: "" };
    this.windows.set(subject, window);
    this.clock.after(WINDOW_MS, () => {
      this.windows.delete(subject);
      const more = window.lines - most;
      if (more > 0) this.log.warn({ token: grant?.name }, `${more} more ${subject} in that minute were not logged`);
    });
    return window;
  }
}

function whoIs(grant: Grant | undefined): string {
  return grant ? `the ${grant.label}` : "callers with no valid token";
}

/** A caller's text must not pose as another line of the log, or steer the terminal that shows it. */
function printable(text: string): string {
  return text.slice(0, MAX_DETAIL_CHARACTERS).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, "?");
}
