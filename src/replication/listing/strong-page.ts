import { decodeStrong, encodeOverwrite, encodeStrong, hasExpired, type RecordBytes } from "../../model/record.js";
import { hasWork, haveSameBallot, intoOverwrite } from "../../model/strong-format.js";
import { absentState } from "../../model/strong-record.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import type { StrongReading } from "../../protocol/strong-items.js";
import type { Range } from "../../ring/cluster-map.js";
import { isLost } from "../../storage/losses.js";
import type { ReplicationParts } from "../parts.js";
import type { Owner } from "../strong/owner.js";
import type { RangeProposer } from "../strong/proposer.js";
import { isDue } from "../strong/state-machine.js";
import { listPage } from "./page-round.js";

/**
 * Whether a proposer's pages have had records of its own ballot alone. Those are known to be chosen, so asking every
 * replica for its promise would gain nothing. A wrong guess costs a read of each other record, and is made only once.
 */
const hasOnlyOwn = new WeakMap<RangeProposer, boolean>();

/**
 * A page in which each item is as a linearizable read would give it. Replicas that agree do not prove that a record
 * was chosen, so it is shown only if it is of this ballot, or every replica has promised this ballot and holds it.
 */
export async function listStrongPage(
  parts: ReplicationParts,
  owner: Owner,
  range: Range,
  request: PageRequest,
): Promise<PageReply> {
  const proposer = await owner.proposerFor(range);
  const list = (isAllFenced: boolean): Promise<PageReply> => listUnder(parts, owner, proposer, request, isAllFenced);
  const isAllFenced = (request.counts || !hasOnlyOwn.get(proposer)) && (await proposer.fenceAll());
  const page = await list(isAllFenced).catch((error: unknown) => {
    // A replica can promise the ballot and yet have lost a part of the page. A majority must then do.
    if (isAllFenced && isLost(error)) return list(false);
    throw error;
  });
  await proposer.confirm();
  return page;
}

async function listUnder(
  parts: ReplicationParts,
  owner: Owner,
  proposer: RangeProposer,
  request: PageRequest,
  isAllFenced: boolean,
): Promise<PageReply> {
  const { range } = proposer;
  const now = Math.max((parts.clocks.known(range) ?? (await parts.clocks.recent(range))).reached, parts.clock.now());
  if (parts.store.isTurnSpent) await parts.store.freshTurn();
  const ownRecord = encodeStrong({ ballot: proposer.ballot, sequence: 0, state: absentState(0) });
  return listPage(parts, range, request, {
    quorum: isAllFenced ? Number.POSITIVE_INFINITY : undefined,
    trustsAgreement: isAllFenced,
    isUnsafe({ position, record }) {
      const isOwn = proposer.lasts && haveSameBallot(ownRecord, record);
      if (!isOwn || !hasOnlyOwn.has(proposer)) hasOnlyOwn.set(proposer, isOwn);
      const isChosen = isAllFenced || isOwn;
      if (!isChosen || owner.isBusyWith(position)) return true;
      if (!hasWork(record)) return hasExpired(record, now);
      const { state } = decodeStrong(record, "skip");
      return state.work?.intent !== undefined || isDue(state, now);
    },
    show: intoOverwrite,
    read: (position) =>
      new Promise<StrongReading>((reply, fail) =>
        owner.submit(position, { change: undefined, caller: { reply, fail } }),
      ).then(asPlain),
    // Each item that may be due goes through the owner, which judges it by a majority's clocks. Nothing else expires.
    now: 0,
  });
}

function asPlain({ version, content }: StrongReading): RecordBytes {
  return encodeOverwrite({ time: version, origin: 0 }, content);
}
