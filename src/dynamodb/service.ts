import type { IncomingMessage, ServerResponse } from "node:http";
import { RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Database } from "../client/database.js";
import { DynamoError } from "./errors.js";
import { FrontEnd } from "./front-end.js";
import { Bodies } from "./wire/bodies.js";
import { sendDynamoError, sendReply } from "./wire/replies.js";
import { BadSignature, Signatures, type TokensOf } from "./wire/signature.js";

export interface ServiceOptions {
  readonly log: Log;
  /** Absent where the cluster has no secrets, and any credentials pass. */
  readonly tokensOf: TokensOf | undefined;
  /** The connection that has this token's rights. Throws while the port does not serve. */
  databaseFor(token: string | undefined): Database | Promise<Database>;
  onBadSignature(request: IncomingMessage, error: DynamoError): void;
}

export function isForDynamoDb({ method, url, headers }: IncomingMessage): boolean {
  return url === "/" && method === "POST" && headers["x-amz-target"] !== undefined;
}

/** Answers the requests of DynamoDB and DynamoDB Streams on one port. */
export class DynamoService {
  private readonly signatures: Signatures | undefined;
  private readonly bodies = new Bodies();
  private readonly frontEnd = new FrontEnd();

  constructor(private readonly options: ServiceOptions) {
    this.signatures = options.tokensOf && new Signatures(options.tokensOf);
  }

  /** Answers its own failures. `reserve` takes the port's room for the body, which only a caller with a token may have. */
  async serve(request: IncomingMessage, response: ServerResponse, reserve?: () => void): Promise<void> {
    const { bodies } = this;
    let answer: Promise<string> | undefined;
    try {
      const check = this.signatures?.begin(request, Date.now());
      const isProven = check?.isProven ?? true;
      if (isProven) reserve?.();
      await bodies.endOfTurn();
      const body = bodies.whole(response) ?? (await bodies.arriving(response, isProven));
      const token = check?.finish(body);
      if (!isProven) reserve?.();
      const opening = this.options.databaseFor(token);
      answer = this.frontEnd.answer(opening instanceof Promise ? await opening : opening, request.headers, body);
      sendReply(response, await answer);
    } catch (error) {
      if (error instanceof BadSignature) this.options.onBadSignature(request, error);
      if (!(error instanceof DynamoError || error instanceof RingletError)) {
        this.options.log.error({ err: error }, "A DynamoDB request failed unexpectedly");
      }
      if (answer) sendDynamoError(response, error);
      else this.refuse(response, error);
    }
  }

  /** For a request that has not been run. */
  refuse(response: ServerResponse, error: unknown): void {
    this.frontEnd.attempts.noteFailure(response.req.headers, error);
    sendDynamoError(response, error);
  }
}
