// Looks up many keys of a quorum table, with one call to each replica. As in a direct read, a read quorum that holds the
// same record has answered as a `get` would. One of them says what is wanted of the record, and all send its digest.
import { nextTurn } from "../base/clock.js";
import { DECLINED } from "../protocol/copies.js";
import type { Answers, Lookups } from "../protocol/lookups.js";
import { holdersOf, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { contains, type Position } from "../ring/position.js";
import { shortList, writeOrder } from "../ring/quorum.js";
import type { Call } from "../transport/call.js";
import { STALLED } from "../transport/links.js";
import { type LookupParts, NO_ANSWERS } from "./replica-lookups.js";

export interface Survey<Request, Answer> {
  /** The map that has this table, and so chooses the replicas. */
  readonly epoch: number;
  readonly table: Table;
  readonly quorum: number | undefined;
  /** Where this peer is one of the quorum: whether it gives the answers, or only its digests. */
  readonly answersHere: boolean;
  readonly byLeaves: boolean;
  readonly call: Call<Request, Answers<Answer>>;
  request(lookups: Lookups): Request;
  here(request: Request): Promise<Answers<Answer>>;
}

interface Share {
  readonly wanted: Position[];
  readonly checked: Position[];
  reply: Answers<unknown>;
}

/** Where one range's keys begin in a replica's share: among the wanted for the first, and else among the checked. */
interface Asked {
  readonly share: Share;
  readonly start: number;
}

/** An answer for each position, or `undefined` where it takes an ordinary read. It does not fail for a replica. */
export async function lookUp<Request, Answer>(
  parts: LookupParts,
  survey: Survey<Request, Answer>,
  positions: readonly Position[],
): Promise<(Answer | undefined)[]> {
  const shares = new Map<PeerId, Share>();
  const groups = [...byRange(survey.table, positions)].map(([range, members]) => {
    const quorum = quorumOf(parts, range, survey.quorum);
    if (quorum[0] === parts.self && !survey.answersHere) quorum.reverse();
    const asked = quorum.map((peer, at): Asked => {
      const share = shares.get(peer) ?? { wanted: [], checked: [], reply: NO_ANSWERS };
      shares.set(peer, share);
      const list = at === 0 ? share.wanted : share.checked;
      addEach(list, positions, members);
      return { share, start: list.length - members.length };
    });
    return { members, asked };
  });
  const fill = async ([peer, share]: [PeerId, Share]): Promise<void> => {
    const { wanted, checked } = share;
    const { epoch, byLeaves } = survey;
    share.reply = await ask(parts, survey, peer, survey.request({ epoch, byLeaves, wanted, checked }));
  };
  await Promise.all([...shares].map(fill));
  const agreed = new Array<Answer | undefined>(positions.length).fill(undefined);
  for (const { members, asked } of groups) takeAgreed(agreed, members, asked);
  return agreed;
}

function addEach(list: Position[], positions: readonly Position[], members: readonly number[]): void {
  for (const member of members) list.push(positions[member] as Position);
}

/** Sets the first replica's answer for each of a range's `members` for which all sent the same digest. */
function takeAgreed(agreed: unknown[], members: readonly number[], [first, ...others]: readonly Asked[]): void {
  if (!first) return;
  const { digests, answers } = first.share.reply;
  for (let at = 0; at < members.length; at++) {
    const digest = digests[first.start + at] ?? DECLINED;
    let isAgreed = digest !== DECLINED;
    for (const { share, start } of others)
      isAgreed &&= share.reply.digests[share.wanted.length + start + at] === digest;
    if (isAgreed) agreed[members[at] as number] = answers[first.start + at];
  }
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

/** This peer first, since its share need not travel. Empty if the prompt replicas make no quorum. */
function quorumOf({ self, reach, maps }: LookupParts, range: Range, quorum: number | undefined): PeerId[] {
  const chosen: PeerId[] = [];
  const order = [self, ...writeOrder(maps.current, range), ...holdersOf(range)];
  const isUsable = (peer: PeerId): boolean =>
    !chosen.includes(peer) && (peer === self || reach.readiness(peer) < STALLED);
  for (let short = shortList(range, quorum, chosen); short; short = shortList(range, quorum, chosen)) {
    const peer = order.find((one) => short.includes(one) && isUsable(one));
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
