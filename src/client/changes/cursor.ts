// A cursor is base64url of a format byte, the cluster, the log, an offset for each shard, and a checksum.
import { crc32 } from "node:zlib";
import { invalid } from "../../base/errors.js";
import type { ChangeLog } from "../../ring/change-logs.js";
import type { ClusterMap } from "../../ring/cluster-map.js";

const FORMAT = 1;
const [FORMAT_AT, CLUSTER_AT, LOG_AT, OFFSETS_AT] = [0, 1, 5, 9];
const OFFSET_BYTES = 6;
const CHECK_BYTES = 4;

/** A consumer's place in every shard. It is kept as bytes, since each change needs it as text. */
export class Cursor {
  private readonly body: Buffer;

  private constructor(private readonly bytes: Buffer) {
    this.body = bytes.subarray(0, -CHECK_BYTES);
  }

  static at({ cluster }: ClusterMap, { id }: ChangeLog, offsets: readonly number[]): Cursor {
    const bytes = Buffer.alloc(OFFSETS_AT + offsets.length * OFFSET_BYTES + CHECK_BYTES);
    bytes[FORMAT_AT] = FORMAT;
    bytes.writeUInt32BE(crc32(cluster), CLUSTER_AT);
    bytes.writeUInt32BE(id, LOG_AT);
    const cursor = new Cursor(bytes);
    for (const [shard, offset] of offsets.entries()) cursor.move(shard, offset);
    return cursor;
  }

  static parse(text: string, { cluster }: ClusterMap): Cursor {
    const bytes = Buffer.from(text, "base64url");
    const shards = (bytes.length - OFFSETS_AT - CHECK_BYTES) / OFFSET_BYTES;
    const cursor = new Cursor(bytes);
    if (!(Number.isInteger(shards) && shards > 0 && bytes[FORMAT_AT] === FORMAT && cursor.toString() === text)) {
      throw invalid("The cursor is damaged, or is not a cursor of changes: pass one just as a change gave it");
    }
    if (bytes.readUInt32BE(CLUSTER_AT) !== crc32(cluster)) throw invalid("The cursor is from another cluster");
    return cursor;
  }

  get log(): number {
    return this.bytes.readUInt32BE(LOG_AT);
  }

  get shards(): number {
    return (this.body.length - OFFSETS_AT) / OFFSET_BYTES;
  }

  offset(shard: number): number {
    return this.bytes.readUIntBE(OFFSETS_AT + shard * OFFSET_BYTES, OFFSET_BYTES);
  }

  move(shard: number, offset: number): void {
    this.bytes.writeUIntBE(offset, OFFSETS_AT + shard * OFFSET_BYTES, OFFSET_BYTES);
  }

  toString(): string {
    this.bytes.writeUInt32BE(crc32(this.body), this.body.length);
    return this.bytes.toString("base64url");
  }
}
