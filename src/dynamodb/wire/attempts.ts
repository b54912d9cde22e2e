// An SDK numbers its attempts at a call. A busy item drops receipts early, so a retry that finds none may have run already.
// The owner then refuses it, unless this port saw the earlier attempts fail and so can rule that out.
import type { IncomingHttpHeaders } from "node:http";
import { hasCode } from "../../base/errors.js";

/** Past this many, the oldest are forgotten, and their retries count as those of another port. */
const MAX_FAILED_CALLS = 16_384;
/** An SDK's has 36. */
const MAX_ID_LENGTH = 64;

export class Attempts {
  /** By invocation id and the number of the attempt that would come next. Each is that attempt's `retrySince`. */
  private readonly expected = new Map<string, number | undefined>();

  /** The lowest stamp time that an earlier attempt's write can have, which is 0 if unknown. Absent if none can have written. */
  retrySinceOf(headers: IncomingHttpHeaders): number | undefined {
    const attempt = attemptOf(headers);
    if (attempt <= 1) return undefined;
    const key = `${headers["amz-sdk-invocation-id"]} ${attempt}`;
    return this.expected.has(key) ? this.expected.get(key) : 0;
  }

  /** `startedAt` is below the stamp of every write of this attempt. It is absent if the attempt never got that far. */
  noteFailure(headers: IncomingHttpHeaders, error: unknown, startedAt?: number): void {
    const { expected } = this;
    const id = headers["amz-sdk-invocation-id"];
    if (id === undefined || id.length > MAX_ID_LENGTH || !(isPutOff(error) || hasCode(error, "outcome-unknown")))
      return;
    const since = this.retrySinceOf(headers) ?? (isPutOff(error) ? undefined : startedAt);
    if (expected.size >= MAX_FAILED_CALLS) expected.delete(expected.keys().next().value as string);
    expected.set(`${id} ${attemptOf(headers) + 1}`, since && Math.min(since, startedAt ?? since));
  }
}

/** Whether a write that failed in this way was certainly not made, and may succeed later. */
export function isPutOff(error: unknown): boolean {
  return hasCode(error, "overloaded") || hasCode(error, "unavailable");
}

function attemptOf(headers: IncomingHttpHeaders): number {
  const header = headers["amz-sdk-request"];
  return header === undefined ? 1 : Number(/\battempt=(\d{1,9})/.exec(String(header))?.[1] ?? 1);
}
