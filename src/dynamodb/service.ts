import { isUtf8 } from "node:buffer";
import type { IncomingMessage, ServerResponse } from "node:http";
import { crc32 } from "node:zlib";
import { RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { DYNAMODB_MS } from "../base/timings.js";
import { formatSize } from "../base/units.js";
import type { Database } from "../client/database.js";
import { readBody } from "../http/body.js";
import { maxBodyBytes } from "../http/requests-in-flight.js";
import { DynamoError, serialization, validation } from "./errors.js";
import { operationOf } from "./operations.js";
import { retrySinceOf } from "./wire/attempts.js";
import { sendDynamoError, sendReply } from "./wire/replies.js";
import { Signatures, type TokensOf } from "./wire/signature.js";

export interface ServiceOptions {
  readonly log: Log;
  /** Absent where the cluster has no secrets, and any credentials pass. */
  readonly tokensOf: TokensOf | undefined;
  /** The connection for the role of this token. Throws while the port does not serve. */
  databaseFor(token: string | undefined): Database;
}

export function isForDynamoDb({ method, url, headers }: IncomingMessage): boolean {
  return url === "/" && method === "POST" && headers["x-amz-target"] !== undefined;
}

/** Answers the requests of DynamoDB and DynamoDB Streams on one port. */
export class DynamoService {
  private readonly signatures: Signatures | undefined;
  /** When each connection last had a request. */
  private readonly usedAt = new WeakMap<Database, number>();

  constructor(private readonly options: ServiceOptions) {
    this.signatures = options.tokensOf && new Signatures(options.tokensOf);
  }

  /** Answers its own failures. */
  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    let startedAt: number | undefined;
    try {
      const verify = this.signatures?.begin(request, Date.now());
      const body = await readBody(response, (length) => checkLength(length, maxBodyBytes(request)));
      const database = this.options.databaseFor(verify?.(body));
      const run = operationOf(String(request.headers["x-amz-target"]));
      const session = database.origin;
      const now = session.clock.elapsed();
      // A client hears of a new map only in replies. After a pause, it could write by a time to live that has changed.
      if (now - (this.usedAt.get(database) ?? Number.NEGATIVE_INFINITY) > DYNAMODB_MS.trustMap) {
        await session.latestMap().catch(() => {});
      }
      this.usedAt.set(database, now);
      const invocation = request.headers["amz-sdk-invocation-id"];
      // With the body's checksum, a client that sends one id with different requests loses none of them.
      const id = invocation === undefined ? undefined : `${invocation} ${crc32(body)}`;
      const retrySince = id === undefined ? undefined : retrySinceOf(request);
      startedAt = session.stamper.next(0).time;
      // A parsed body can take 20 times its bytes, so it is not held during the wait above.
      const reply = await run({ database, session, id, retrySince }, parseBody(body));
      sendReply(response, typeof reply === "string" ? reply : JSON.stringify(reply));
    } catch (error) {
      if (!(error instanceof DynamoError || error instanceof RingletError)) {
        this.options.log.error({ err: error }, "A DynamoDB request failed unexpectedly");
      }
      sendDynamoError(response, error, startedAt);
    }
  }
}

function checkLength(length: number, most: number): void {
  if (length > most) throw validation(`The request is over the limit of ${formatSize(most)}: send less at a time`);
}

function parseBody(body: Buffer): unknown {
  if (!isUtf8(body)) throw serialization("The body is not UTF-8");
  let parameters: unknown;
  try {
    parameters = JSON.parse(body.toString());
  } catch {
    throw serialization("The body is not valid JSON");
  }
  if (typeof parameters === "object" && parameters !== null && !Array.isArray(parameters)) return parameters;
  throw serialization("The body must be a JSON object");
}
