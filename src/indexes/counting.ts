// Counts for a client the items of a `find`, or of a `scan` whose bounds are a filter, so that values stay in the cluster.
import { TIMEOUT_MS } from "../base/timings.js";
import { findSource } from "../client/listing/find.js";
import { ListingStats } from "../client/listing/listing.js";
import { scanSource } from "../client/listing/ranges.js";
import { Scope } from "../client/session/scope.js";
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
    const scope = new Scope(clock, undefined, TIMEOUT_MS.countBatch);
    const session = (await origin()).within(scope);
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
    let isGoing = true;
    const countStretch = async (): Promise<void> => {
      for await (const batch of source.batches(resumeAt, limit, stats)) {
        scope.check();
        count += batch.rows.length + (batch.counted ?? 0);
        ({ resumeAt } = batch);
        // In the same turn as the last batch. To give up with no `resumeAt` would have the caller count all of it again.
        isGoing = resumeAt !== undefined && count < limit && clock.elapsed() < deadline;
        if (!isGoing) return;
      }
      isGoing = false;
    };
    await scope.run(countStretch).catch((error: unknown) => {
      if (error !== scope.failure) throw error;
    });
    const { ranges, peers, index, order } = stats;
    return { count, resumeAt, gaveUp: isGoing, ranges: [...ranges], peers: [...peers], index, order };
  });
}
