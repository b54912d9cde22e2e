// Checks a count's candidates where they lie. As in a direct read, a read quorum that holds the same record has answered
// as a `get` would. But one of them judges the record, and no value travels.
import { nextTurn } from "../base/clock.js";
import { placeOf } from "../client/listing/matches.js";
import type { Parts } from "../forwarding/parts.js";
import type { FieldTest } from "../model/condition.js";
import { columnsOf } from "../model/index-terms.js";
import { decodeSet, digestOf, hasExpired } from "../model/record.js";
import { shownContents } from "../model/version-set.js";
import { isBetween } from "../model/walks.js";
import { DECLINED, MAX_DIRECT_RECORD_BYTES } from "../protocol/copies.js";
import { decodeFilter } from "../protocol/searches.js";
import { type Question, type Verdicts, type VerdictsRequest, verdictsCall } from "../protocol/verdicts.js";
import { holdersOf, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { shortList } from "../ring/quorum.js";
import { STALLED } from "../transport/links.js";

export type VerdictParts = Pick<Parts, "self" | "clock" | "maps" | "store" | "links" | "reach">;

const NONE: Verdicts = { digests: [], counts: [] };
/** Bytes of records to go through in one turn, so that other requests are not held up. */
const TURN_BYTES = 128 * 1024;
const MAX_TURNS = 16;

export async function judgeHere(
  parts: VerdictParts,
  { question, judged, checked }: VerdictsRequest,
): Promise<Verdicts> {
  const { self, clock, maps, store, reach } = parts;
  const { epoch, fixed, bound, reverse, isExact, from, next } = question;
  const table = maps.current.tables.find(({ id }) => id === question.table);
  const index = table?.indexes.find(({ id }) => id === question.index);
  if (!table || !index || table.options.strong || reach.doubt) return NONE;
  const query = { condition: decodeFilter(question.filter), reverse, isExact };
  const walk = {
    columns: columnsOf(index).slice(fixed),
    bound: bound ? (decodeFilter(bound) as FieldTest) : undefined,
  };
  const positions = judged.concat(checked);
  const [digests, counts]: [number[], boolean[]] = [[], []];
  for (let turn = 0; turn < MAX_TURNS && digests.length < positions.length; turn++) {
    if (turn > 0) await nextTurn(clock);
    // Under any other map, this peer could count towards a quorum that a move has replaced. On a failing disk, it lags.
    if (maps.current.epoch !== epoch || store.failure !== undefined) break;
    const now = clock.now();
    for (let bytes = 0; bytes < TURN_BYTES && digests.length < positions.length; ) {
      const position = positions[digests.length] as Position;
      const canRead =
        holdersOf(rangeAt(table, position)).includes(self) && !(store.isTurnSpent && store.needsDisk(position));
      const record = canRead ? store.peek(position) : undefined;
      bytes += position.length + (record?.length ?? 0);
      // Only a quorum's clocks may end a lifetime, so a record that has expired by this one is left to a read.
      const declines = !canRead || (record && (record.length > MAX_DIRECT_RECORD_BYTES || hasExpired(record, now)));
      if (digests.length < judged.length) {
        const place =
          record && !declines ? placeOf(query, walk, position, shownContents(decodeSet(record), now)) : undefined;
        counts.push(place !== undefined && isBetween(place, from, next, reverse));
      }
      digests.push(declines ? DECLINED : digestOf(record));
    }
  }
  return { digests, counts };
}

/** How many of the items count, and those that are left to be read. It does not fail for a replica. */
export async function judge(
  parts: VerdictParts,
  table: Table,
  quorum: number | undefined,
  question: Question,
  positions: readonly Position[],
): Promise<{ count: number; unsure: Position[] }> {
  const byRange = new Map<Range, Position[]>();
  for (const position of positions) {
    const range = rangeAt(table, position);
    if (!byRange.get(range)?.push(position)) byRange.set(range, [position]);
  }
  const requests = new Map<PeerId, { judged: Position[]; checked: Position[] }>();
  const loadOf = (peer: PeerId): number => {
    const { judged = [], checked = [] } = requests.get(peer) ?? {};
    // This peer is busy with the walk meanwhile.
    return 3 * judged.length + checked.length + (peer === parts.self ? 2 * positions.length : 0);
  };
  const shares = [...byRange].map(([range, items]) => {
    const asked = quorumOf(parts, range, quorum, loadOf).map((peer, at) => {
      const request = requests.get(peer) ?? { judged: [], checked: [] };
      requests.set(peer, request);
      return { peer, request, start: request[at === 0 ? "judged" : "checked"].push(...items) - items.length };
    });
    return { items, asked };
  });
  const replies = new Map<PeerId, Verdicts>();
  await Promise.all(
    [...requests].map(async ([peer, own]) => replies.set(peer, await ask(parts, peer, { question, ...own }))),
  );
  const unsure: Position[] = [];
  let count = 0;
  for (const { items, asked } of shares) {
    const [first = { ...NONE, start: 0 }, ...others] = asked.map(({ peer, request, start }, at) => ({
      ...(replies.get(peer) ?? NONE),
      start: at === 0 ? start : request.judged.length + start,
    }));
    for (const [at, position] of items.entries()) {
      const digest = first.digests[first.start + at] ?? DECLINED;
      if (digest === DECLINED || others.some(({ digests, start }) => digests[start + at] !== digest))
        unsure.push(position);
      else if (first.counts[first.start + at]) count++;
    }
  }
  return { count, unsure };
}

/** The least loaded first. Empty if the prompt replicas make no quorum. */
function quorumOf(
  { self, reach }: VerdictParts,
  range: Range,
  quorum: number | undefined,
  loadOf: (peer: PeerId) => number,
): PeerId[] {
  const chosen: PeerId[] = [];
  for (let short = shortList(range, quorum, chosen); short; short = shortList(range, quorum, chosen)) {
    const usable = short.filter((peer) => !chosen.includes(peer) && (peer === self || reach.readiness(peer) < STALLED));
    const [peer] = usable.sort((a, b) => loadOf(a) - loadOf(b));
    if (peer === undefined) return [];
    chosen.push(peer);
  }
  return chosen;
}

function ask(parts: VerdictParts, peer: PeerId, request: VerdictsRequest): Promise<Verdicts> {
  return new Promise((reply) => {
    const none = (): void => reply(NONE);
    if (peer !== parts.self) parts.links.call(peer, verdictsCall, request, { reply, fail: none, slow: none });
    // The others' frames leave at the end of this turn, and must not wait for this peer's own share.
    else
      nextTurn(parts.clock)
        .then(() => judgeHere(parts, request))
        .then(reply, none);
  });
}
