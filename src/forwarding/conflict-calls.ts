import { RingletError } from "../base/errors.js";
import { type Content, readContent, writeContent } from "../storage/content.js";
import { compareStamps, readStamp, type Stamp, writeStamp } from "../storage/stamp.js";
import type { Call } from "../transport/call.js";
import { type PutReply, type PutRequest, putCall } from "./item-calls.js";

export interface WriteRequest extends PutRequest {
  /** Only in `add-conflicts`: more values that stand beside this one, each with a higher stamp. */
  readonly others?: readonly { readonly stamp: Stamp; readonly content: Content }[];
}

/** Each value costs its coordinator a pass over the record, and one call must not hold up the peer. */
export const MAX_CONFLICTS_A_CALL = 100;

/** An `after` write of several values, which may take a key past the limit on conflicts. */
export const addConflictsCall: Call<WriteRequest, PutReply> = {
  ...putCall,
  code: 15,
  name: "add-conflicts",
  // A second attempt doubles the values that are held, and a large record is slow without any fault.
  slowMs: 2000,
  request: {
    write(writer, { others = [], ...put }) {
      writer.u32(others.length);
      for (const { stamp, content } of others) {
        writeStamp(writer, stamp);
        writeContent(writer, content);
      }
      putCall.request.write(writer, put);
    },
    read(reader) {
      const others = reader.list(() => ({ stamp: readStamp(reader), content: readContent(reader) }));
      const put = putCall.request.read(reader);
      const isInOrder = others.every(({ stamp }) => compareStamps(stamp, put.stamp) > 0);
      if (put.after && isInOrder && others.length < MAX_CONFLICTS_A_CALL) return { ...put, others };
      throw new RingletError("invalid", "Malformed bytes: expected a context, and up to 100 values, the oldest last");
    },
  },
};
