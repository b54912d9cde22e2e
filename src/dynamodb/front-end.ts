// From a request's bytes to its reply's JSON. It knows nothing of sockets, so the simulator runs it too.
import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders } from "node:http";
import { crc32 } from "node:zlib";
import { DYNAMODB_MS } from "../base/timings.js";
import type { Database } from "../client/database.js";
import { serialization } from "./errors.js";
import { onlyReads, operationOf } from "./operations.js";
import { Attempts } from "./wire/attempts.js";

export class FrontEnd {
  readonly attempts: Attempts = new Attempts();
  /** When each connection last had a request. */
  private readonly usedAt = new WeakMap<Database, number>();

  /** Rejects with what `refusalOf` turns into a reply. */
  async answer(database: Database, headers: IncomingHttpHeaders, body: Buffer): Promise<string> {
    const run = operationOf(String(headers["x-amz-target"]));
    const session = database.origin;
    const now = session.clock.elapsed();
    // A client hears of a new map only in replies. After a pause, it could write by a time to live that has changed.
    if (now - (this.usedAt.get(database) ?? Number.NEGATIVE_INFINITY) > DYNAMODB_MS.trustMap) {
      await session.latestMap().catch(() => {});
    }
    this.usedAt.set(database, now);
    const invocation = onlyReads(run) ? undefined : headers["amz-sdk-invocation-id"];
    // With the body's checksum, a client that sends one id with different requests loses none of them.
    const id = invocation === undefined ? undefined : `${invocation} ${crc32(body)}`;
    const retrySince = id === undefined ? undefined : this.attempts.retrySinceOf(headers);
    const startedAt = id === undefined ? undefined : session.stamper.next(0).time;
    try {
      // A parsed body can take 20 times its bytes, so it is not held during the wait above.
      const reply = await run({ database, session, id, retrySince }, parseBody(body));
      return typeof reply === "string" ? reply : JSON.stringify(reply);
    } catch (error) {
      if (id !== undefined) this.attempts.noteFailure(headers, error, startedAt);
      throw error;
    }
  }
}

function parseBody(body: Buffer): unknown {
  const text = body.toString();
  // Decoding leaves this character in place of each bad sequence.
  if (text.includes("\ufffd") && !isUtf8(body)) throw serialization("The body is not UTF-8");
  let parameters: unknown;
  try {
    parameters = JSON.parse(text);
  } catch {
    throw serialization("The body is not valid JSON");
  }
  if (typeof parameters === "object" && parameters !== null && !Array.isArray(parameters)) return parameters;
  throw serialization("The body must be a JSON object");
}
