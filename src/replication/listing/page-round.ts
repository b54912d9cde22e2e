// One page of one range. Replicas compare fingerprints, and each key on which they differ is read as a get would read it.

import { turnToScan } from "../../forwarding/fetching.js";
import { onRouted, rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { digestOf, hasExpired, liveUntil, type RecordBytes, type StoredItem } from "../../model/record.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import { comparePageCall } from "../../protocol/replica-listings.js";
import type { Range } from "../../ring/cluster-map.js";
import { contains, overlapOf, type Position, successor } from "../../ring/position.js";
import { pageOf } from "../../storage/paging.js";
import { fingerprintOf } from "../../storage/range-digest.js";
import type { ReplicationParts } from "../parts.js";
import { countPage } from "./count-page.js";
import { gather } from "./gather.js";
import { serveSpanCounts } from "./span-count.js";

/** A read may bring a value of 1 MiB, so this bounds the memory that a page takes. */
const READS_AT_ONCE = 64;
const MAX_READ_BYTES = 4 * 1024 * 1024;

export function servePageComparisons(parts: Pick<Parts, "clock" | "maps" | "store" | "handlers">): void {
  serveSpanCounts(parts);
  const fetch = (): Promise<void> | undefined => turnToScan(parts);
  onRouted(parts, comparePageCall, fetch, ({ position, end, reverse, fingerprint }, caller) => {
    const span = { start: position, end };
    if (parts.store.digest(span).fingerprint === fingerprint) caller.reply(undefined);
    else {
      const { items, covered } = pageOf(parts.store, span, undefined, reverse);
      caller.reply({ covered, digests: digestsOf(items) });
    }
  });
}

/** How one kind of table keeps its promise for each item of a page. */
interface PageRules {
  readonly quorum: number | undefined;
  /** Judged in the turn in which this peer's page is read: a record that may not be shown even if replicas agree. */
  isUnsafe?(item: StoredItem): boolean;
  /** `false` if a count must not take in a whole span's records just because replicas agree on them. */
  readonly trustsAgreement?: boolean;
  /** A record that replicas agree on, as the client gets it. The page has its own copy, which this may spoil. */
  show?(record: RecordBytes): RecordBytes;
  /** The key's ordinary read. */
  read(position: Position): Promise<RecordBytes | undefined>;
  /** The time by which expiry is judged. */
  readonly now: number;
}

export function listPage(
  parts: ReplicationParts,
  range: Range,
  request: PageRequest,
  rules: PageRules,
): Promise<PageReply> {
  if (!request.counts) return readPage(parts, range, request, rules);
  return countPage(parts, range, request, {
    quorum: rules.quorum,
    trustsAgreement: rules.trustsAgreement ?? true,
    list: ({ start, end }) => readPage(parts, range, { ...request, position: start, end }, rules),
  });
}

async function readPage(
  parts: ReplicationParts,
  range: Range,
  { position, end, reverse, withDeleted, limit }: PageRequest,
  rules: PageRules,
): Promise<PageReply> {
  if (end > range.end || !rangeOfGeneration(parts, { position, generation: range.generation })) throw STALE_MAP;
  const own = pageOf(parts.store, { start: position, end }, limit, reverse);
  const unsafe = rules.isUnsafe ? own.items.filter(rules.isUnsafe) : [];
  const fingerprint = fingerprintOf(own.items);
  const comparison = {
    position: own.covered.start,
    end: own.covered.end,
    generation: range.generation,
    reverse,
    fingerprint,
  };
  const { peers, replies } = await gather(parts, range, rules.quorum, comparePageCall, comparison);
  const differing = replies.filter((reply) => reply !== undefined);

  let covered = differing.reduce((common, other) => overlapOf(common, other.covered), own.covered);
  const doubtful = new Set(unsafe.map((item) => item.position));
  for (const { digests } of differing) for (const key of differences(digestsOf(own.items), digests)) doubtful.add(key);
  const inOrder = (a: Position, b: Position): number => (a < b === reverse ? 1 : -1);
  const toRead = [...doubtful].filter((key) => contains(covered, key)).sort(inOrder);

  const items: StoredItem[] = [];
  let records: (RecordBytes | undefined)[] = [];
  let bytes = 0;
  for (const [at, key] of toRead.entries()) {
    if (bytes > MAX_READ_BYTES) {
      covered = reverse ? { start: successor(key), end: covered.end } : { start: covered.start, end: key };
      break;
    }
    if (at % READS_AT_ONCE === 0) records = await Promise.all(toRead.slice(at, at + READS_AT_ONCE).map(rules.read));
    const record = records[at % READS_AT_ONCE];
    if (record) items.push({ position: key, record });
    bytes += record?.length ?? 0;
  }
  const isAgreed = differing.length === 0 && doubtful.size === 0;
  for (const item of own.items) {
    if (!isAgreed && (doubtful.has(item.position) || !contains(covered, item.position))) continue;
    items.push(rules.show ? { position: item.position, record: rules.show(item.record) } : item);
  }
  if (toRead.length > 0) items.sort((a, b) => inOrder(a.position, b.position));
  const isDue = items.some(({ record }) => hasExpired(record, rules.now));
  const now = isDue ? await parts.clocks.expiredBy(range, rules.quorum) : rules.now;
  return { covered, now, peers, items: withDeleted ? items : items.filter(({ record }) => liveUntil(record) > now) };
}

function digestsOf(items: readonly StoredItem[]): Map<Position, number> {
  return new Map(items.map(({ position, record }) => [position, digestOf(record)]));
}

function differences(a: ReadonlyMap<Position, number>, b: ReadonlyMap<Position, number>): Position[] {
  return [...a.keys(), ...b.keys()].filter((key) => a.get(key) !== b.get(key));
}
