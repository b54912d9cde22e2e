import type { Content } from "../../model/content.js";
import type { Context } from "../../model/context.js";
import { decodeSet } from "../../model/record.js";
import { EMPTY_SET, shownContents } from "../../model/version-set.js";
import { encodeVersion } from "../../model/version-token.js";
import type { Basis, GetReply } from "../../protocol/items.js";
import type { Position } from "../../ring/position.js";
import { Get, type Reading } from "./quorum-operations.js";

/** What an update of a quorum table has read. Its write takes the context as it is, so the version is seldom spelled out. */
export class UpdateReading implements Reading {
  private spelled: string | undefined = undefined;

  constructor(
    readonly contents: readonly Content[],
    readonly basis: Basis,
    readonly context: Context,
    readonly position: Position,
    private readonly cluster: string,
  ) {}

  get version(): string {
    this.spelled ??= encodeVersion(this.context, this.position, this.cluster);
    return this.spelled;
  }
}

export class UpdateRead extends Get<UpdateReading> {
  protected handle({ record, now, basis }: GetReply): void {
    const set = record ? decodeSet(record) : EMPTY_SET;
    const { cluster } = this.session.map;
    this.finish(new UpdateReading(shownContents(set, now), basis, set.context, this.position, cluster));
  }
}
