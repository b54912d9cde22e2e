// An idempotency key is one more item of its transaction: read first, written if absent, and holding the result. So it
// is stored just if the rest is, and of two calls with one key the second finds the first's result.
import { Reader, Writer } from "../../base/bytes.js";
import { invalid, messageOf, RingletError } from "../../base/errors.js";
import { checkValueBytes } from "../../base/limits.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { commandOf } from "../../model/command.js";
import { NEVER, readContent, TOMBSTONE, writeContent } from "../../model/content.js";
import { decodeValue, encodeValue } from "../values.js";
import { Deciders, idempotencyPosition } from "./deciders.js";
import type { Run } from "./run.js";

export class KeyReused extends RingletError {
  constructor() {
    super("invalid", "This idempotency key was already used for a different transaction");
  }
}

/** `request` is a digest of what is asked, where the caller can tell. A function cannot be compared with another. */
export async function once<Result>(
  run: Run,
  key: string,
  request: string,
  work: () => Result | Promise<Result>,
  keepMs: number = REPLICATION_MS.keepIdempotency,
): Promise<Result> {
  const table = await Deciders.of(run.session).table(run.session);
  const entry = run.draft.entry(table, key, idempotencyPosition(table, key, run.session.connection.namespace));
  const { content } = await run.readEntry(entry);
  if (content.kind !== "tombstone") {
    const reader = new Reader(content.bytes);
    if (reader.latin1() !== request) throw new KeyReused();
    const stored = readContent(reader);
    return (stored.kind === "tombstone" ? undefined : decodeValue(stored)) as Result;
  }
  const result = await work();
  const change = { kind: "put", content: { kind: "binary", expiresAt: NEVER, bytes: pack(request, result) } } as const;
  run.draft.add(entry, commandOf(change, { ttlMs: keepMs }), 0);
  return result;
}

function pack(request: string, result: unknown): Buffer {
  try {
    const writer = new Writer().latin1(request);
    writeContent(writer, result === undefined ? TOMBSTONE : encodeValue(result));
    checkValueBytes(writer.length);
    return writer.finish();
  } catch (error) {
    throw invalid(
      `With an idempotency key the function's result is stored, and this one cannot be. ${messageOf(error)}`,
    );
  }
}
