import { RingletError } from "../base/errors.js";
import { isEmpty, overlapOf, overlaps, partsOutside, type Span } from "../ring/position.js";

/** A span of which this peer may lack writes that it acknowledged. */
export interface Loss extends Span {
  readonly cause: string;
}

/** Past this many, a new loss is widened to meet a neighbour, so that a ruined disk cannot make every request slow. */
const MAX_LOSSES = 1000;

export class Losses {
  /** In order, and none touches the next. */
  spans: readonly Loss[] = [];
  /** Goes up with every `add`. */
  count = 0;

  add({ start, end }: Span, cause: string): void {
    this.count++;
    const below = this.spans.filter((loss) => loss.end < start);
    const above = this.spans.filter((loss) => loss.start > end);
    const met = this.spans.slice(below.length, this.spans.length - above.length);
    if (met.length === 0 && this.spans.length >= MAX_LOSSES) met.push((below.pop() ?? above.shift()) as Loss);
    const bounds = [start, end, ...met.flatMap((loss) => [loss.start, loss.end])].sort();
    this.spans = [...below, { start: bounds[0] as string, end: bounds.at(-1) as string, cause }, ...above];
  }

  remove(span: Span): void {
    this.spans = this.spans.flatMap((loss) => partsOutside(loss, [span]).map((part) => ({ ...loss, ...part })));
  }

  /** The lost parts of a span. */
  within(span: Span): Loss[] {
    return this.spans.map((loss) => ({ ...loss, ...overlapOf(loss, span) })).filter((loss) => !isEmpty(loss));
  }

  /** Throws if any of the span is lost. */
  check(span: Span): void {
    const loss = this.spans.find((loss) => overlaps(loss, span));
    if (loss) throw lostError(loss.cause);
  }
}

/** An error crosses the wire as a code and a message, so peers know a loss by these words. They must never change. */
const DAMAGED = "copy of the key is damaged";

export function lostError(cause: string): RingletError {
  return new RingletError(
    "unavailable",
    `This peer's ${DAMAGED} (${cause}), and no other replicas have mended it yet: see "ringlet status". ` +
      'If too few good copies are left, "ringlet recover" accepts what remains',
  );
}

/** Whether a lost span was met, on this peer or on the one that answered. */
export function isLost(error: unknown): boolean {
  return error instanceof RingletError && tellsOfLoss(error.message);
}

export function tellsOfLoss(message: string): boolean {
  return message.includes(DAMAGED);
}
