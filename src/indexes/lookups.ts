// Looks up many keys of a quorum table, with one call to each replica. As in a direct read, a read quorum that holds the
// same record has answered as a `get` would. One of them says what is wanted of the record, and all send its digest.
import { nextTurn } from "../base/clock.js";
import { DECLINED } from "../protocol/copies.js";
import type { Answers, Lookups } from "../protocol/lookups.js";
import { type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { contains, type Position } from "../ring/position.js";
import { shortList } from "../ring/quorum.js";
import type { Call } from "../transport/call.js";
import { STALLED } from "../transport/links.js";
import { type LookupParts, NO_ANSWERS } from "./replica-lookups.js";

export interface Survey<Request, Answer> {
  /** The map that has this table, and so chooses the replicas. */
  readonly epoch: number;
  readonly table: Table;
  readonly quorum: number | undefined;
  /** Added to this peer's load, counted in lookups. The least loaded replicas are asked, and the very least answers. */
  readonly ownLoad: number;
  readonly call: Call<Request, Answers<Answer>>;
  request(lookups: Lookups): Request;
  here(request: Request): Promise<Answers<Answer>>;
}

interface Share {
  readonly wanted: Position[];
  readonly checked: Position[];
  reply: Answers<unknown>;
}

/** An answer for each position, or `undefined` where it takes an ordinary read. It does not fail for a replica. */
export async function lookUp<Request, Answer>(
  parts: LookupParts,
  survey: Survey<Request, Answer>,
  positions: readonly Position[],
): Promise<(Answer | undefined)[]> {
  const shares = new Map<PeerId, Share>();
  const loadOf = (peer: PeerId): number => {
    const { wanted = [], checked = [] } = shares.get(peer) ?? {};
    return 3 * wanted.length + checked.length + (peer === parts.self ? survey.ownLoad : 0);
  };
  const groups = [...byRange(survey.table, positions)].map(([range, members]) => {
    const asked = quorumOf(parts, range, survey.quorum, loadOf).map((peer, at) => {
      const share = shares.get(peer) ?? { wanted: [], checked: [], reply: NO_ANSWERS };
      shares.set(peer, share);
      const list = at === 0 ? share.wanted : share.checked;
      for (const member of members) list.push(positions[member] as Position);
      return { share, start: list.length - members.length };
    });
    return { members, asked };
  });
  const fill = async ([peer, share]: [PeerId, Share]): Promise<void> => {
    const { wanted, checked } = share;
    share.reply = await ask(parts, survey, peer, survey.request({ epoch: survey.epoch, wanted, checked }));
  };
  await Promise.all([...shares].map(fill));
  const agreed = new Array<Answer | undefined>(positions.length).fill(undefined);
  for (const { members, asked } of groups) {
    const [first, ...others] = asked;
    for (let at = 0; first && at < members.length; at++) {
      const digest = first.share.reply.digests[first.start + at] ?? DECLINED;
      let isAgreed = digest !== DECLINED;
      for (const { share, start } of others)
        isAgreed &&= share.reply.digests[share.wanted.length + start + at] === digest;
      if (isAgreed) agreed[members[at] as number] = first.share.reply.answers[first.start + at] as Answer;
    }
  }
  return agreed;
}

/** The indexes of each range's positions. */
export function byRange(table: Table, positions: readonly Position[]): Map<Range, number[]> {
  const groups = new Map<Range, number[]>();
  let range: Range | undefined;
  let members: number[] = [];
  for (let at = 0; at < positions.length; at++) {
    const position = positions[at] as Position;
    if (!range || !contains(range, position)) {
      range = rangeAt(table, position);
      members = groups.get(range) ?? [];
      if (members.length === 0) groups.set(range, members);
    }
    members.push(at);
  }
  return groups;
}

/** The least loaded first. Empty if the prompt replicas make no quorum. */
function quorumOf(
  { self, reach }: LookupParts,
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

function ask<Request, Answer>(
  parts: LookupParts,
  { call, here }: Survey<Request, Answer>,
  peer: PeerId,
  request: Request,
): Promise<Answers<Answer>> {
  return new Promise((reply) => {
    const none = (): void => reply(NO_ANSWERS);
    if (peer !== parts.self) parts.links.call(peer, call, request, { reply, fail: none, slow: none });
    // The others' frames leave at the end of this turn, and must not wait for this peer's own share.
    else
      nextTurn(parts.clock)
        .then(() => here(request))
        .then(reply, none);
  });
}
