import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Content } from "../model/content.js";
import { EMPTY_CONTEXT } from "../model/context.js";
import { addConflictsCall, MAX_CONFLICTS_A_CALL, type PutReply, type WriteRequest } from "../protocol/items.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Key, positionIn } from "../ring/keys.js";
import type { Position } from "../ring/position.js";
import { checkSuits, type PutOptions } from "./options.js";
import { dispatch } from "./session/dispatch.js";
import { Operation } from "./session/operation.js";
import type { Session } from "./session/session.js";
import type { Table } from "./table.js";
import { requireFeature } from "./upgrade.js";

type Batch = [Content, ...Content[]];
type Options = Pick<PutOptions, "w" | "sloppy">;

/** Stores values beside the one that this client has just put. A later put by anyone replaces them, as it would that one. */
export async function addConflicts(
  table: Table,
  key: Key,
  contents: readonly Content[],
  options: Options,
): Promise<void> {
  const session = table.origin;
  await requireFeature(session, "Storing a key's conflicts");
  for (const batch of batchesOf(contents)) {
    await dispatch(session, table.name, (entry) => {
      checkSuits(entry, { after: null });
      return new AddConflicts(session, positionIn(entry, key), batch, options);
    });
  }
}

function batchesOf(contents: readonly Content[]): Batch[] {
  const batches: Batch[] = [];
  let bytes = 0;
  for (const content of contents) {
    const last = batches.at(-1);
    bytes += content.bytes.length;
    if (last && last.length < MAX_CONFLICTS_A_CALL && bytes <= MAX_VALUE_BYTES) last.push(content);
    else {
      batches.push([content]);
      bytes = content.bytes.length;
    }
  }
  return batches;
}

class AddConflicts extends Operation<PutReply, void> {
  override readonly writes = true;
  private request: WriteRequest | undefined = undefined;

  constructor(
    session: Session,
    position: Position,
    private readonly batch: Batch,
    private readonly options: Options,
  ) {
    super(session, position);
    this.bytes = batch.reduce((sum, { bytes }) => sum + bytes.length, 0);
  }

  protected send(peer: PeerId): void {
    this.request ??= this.stampedAbove(this.range.mark);
    const { request } = this;
    const waiter = this.waiterWhile(() => this.request === request);
    this.session.links.call(peer, addConflictsCall, request, waiter);
  }

  protected handle({ outcome, raiseAbove }: PutReply): void {
    if (outcome !== "below-mark") this.finish();
    // An earlier attempt may be stored, and under new stamps each of its values would show twice.
    else if (this.mayHaveHappened) throw new Error("A purge overtook the write of a key's conflicts");
    else {
      this.request = this.stampedAbove(raiseAbove);
      this.again();
    }
  }

  private stampedAbove(time: number): WriteRequest {
    const { position, session } = this;
    const [content, ...rest] = this.batch;
    const { w: quorum, sloppy } = this.options;
    const stamp = session.stamper.next(time);
    const others = rest.map((other) => ({ stamp: session.stamper.next(time), content: other }));
    return { position, hops: 0, quorum, sloppy, stamp, after: EMPTY_CONTEXT, ttlMs: 0, content, others };
  }
}
