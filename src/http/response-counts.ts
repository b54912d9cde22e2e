import type { ServerResponse } from "node:http";
import { counter, type Metric } from "../base/metric.js";

/** These are present from the start, or a rate would miss the first of each. */
const WATCHED = [200, 401, 429, 503, 504];

export class ResponseCounts {
  private readonly byStatus = new Map(WATCHED.map((status) => [status, 0]));

  add({ headersSent, statusCode }: ServerResponse): void {
    if (headersSent) this.byStatus.set(statusCode, (this.byStatus.get(statusCode) ?? 0) + 1);
  }

  metric(): Metric {
    const values = [...this.byStatus].map(([status, value]) => ({ labels: { status: String(status) }, value }));
    return counter("http_responses_total", "HTTP responses, by status", values);
  }
}
