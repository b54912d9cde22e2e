// Counts for a client the items of a `find`, or of a `scan` whose bounds are a filter, so that values stay in the cluster.
import { TIMEOUT_MS } from "../base/timings.js";
import { findSource } from "../client/listing/find.js";
import { ListingStats } from "../client/listing/listing.js";
import { scanSource } from "../client/listing/ranges.js";
import type { Session } from "../client/session/session.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { verdictsCall } from "../protocol/lookups.js";
import { countCall, decodeFilter } from "../protocol/searches.js";
import { countedBatches } from "./find-count.js";
import type { LookupParts } from "./replica-lookups.js";
import { judgeHere } from "./verdicts.js";

/** A reply must come well within the call's timeout, and the caller then asks for the rest. */
const STRETCH_MS = 250;

export function serveCounts(parts: LookupParts & Pick<Parts, "handlers">, origin: () => Promise<Session>): void {
  const { clock, handlers, maps } = parts;
  handlers.serve(verdictsCall, (request) => judgeHere(parts, request));
  handlers.serve(countCall, async ({ epoch, filter, options, limit = Number.POSITIVE_INFINITY, ...request }) => {
    await maps.reach(epoch, TIMEOUT_MS.mapWait);
    const session = await origin();
    if (session.map.epoch < maps.current.epoch) await session.refreshAnew();
    const table = session.map.tables.find(({ id, indexOf }) => id === request.table && indexOf === undefined);
    if (!table || session.map.epoch < epoch) throw STALE_MAP;
    const source =
      filter === undefined
        ? scanSource(session, table, options)
        : findSource(session, table, decodeFilter(filter), options, (...wish) => countedBatches(parts, ...wish));
    const stats = new ListingStats();
    const deadline = clock.elapsed() + STRETCH_MS;
    let { resumeAt } = request;
    let count = 0;
    for await (const batch of source.batches(resumeAt, limit, stats)) {
      count += batch.rows.length + (batch.counted ?? 0);
      ({ resumeAt } = batch);
      if (count >= limit || clock.elapsed() >= deadline) break;
    }
    const { ranges, peers, index, order } = stats;
    return { count, resumeAt, ranges: [...ranges], peers: [...peers], index, order };
  });
}
