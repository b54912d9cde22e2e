// Calls the DynamoDB API as an AWS SDK behind a load balancer does, on a network that loses replies.
import { type Clock, sleep } from "../../../base/clock.js";
import { type ErrorCode, RingletError } from "../../../base/errors.js";
import { type Random, randomBelow } from "../../../base/random.js";
import type { Database } from "../../../client/database.js";
import { DynamoError } from "../../../dynamodb/errors.js";
import { FrontEnd } from "../../../dynamodb/front-end.js";
import { refusalOf } from "../../../dynamodb/wire/replies.js";

export interface SdkOptions {
  readonly clock: Clock;
  readonly random: Random;
  /** Whether the peers' clocks are sure to keep an invocation id for as long as a call is retried. */
  readonly repeats: boolean;
}

const MOST_ATTEMPTS = 4;
/** The fraction of attempts whose replies are lost. Half of those are given up while they still run. */
const LOST_SHARE = 0.3;
const MOST_PATIENCE_MS = 20;

/** What each error promises. Any other is a bug. */
const CODES: Readonly<Record<string, ErrorCode>> = {
  ThrottlingException: "overloaded",
  ServiceUnavailable: "unavailable",
  InternalServerError: "outcome-unknown",
  ConditionalCheckFailedException: "condition-failed",
  TransactionCanceledException: "condition-failed",
};
const LOST = new RingletError("outcome-unknown", "The reply was lost");

export class Sdk {
  /** How many attempts were retries. */
  retries = 0;
  private calls = 0;
  /** Each client has a front end of its own, as a gateway does. */
  private readonly ports: { readonly db: Database; readonly frontEnd: FrontEnd }[];
  private readonly running = new Set<Promise<unknown>>();

  constructor(
    clients: readonly Database[],
    private readonly options: SdkOptions,
  ) {
    this.ports = clients.map((db) => ({ db, frontEnd: new FrontEnd() }));
  }

  /** All its attempts are one operation to the checkers, so a second effect or a second answer is a violation. */
  async call<Reply>(operation: string, request: object): Promise<Reply> {
    const { clock, random, repeats } = this.options;
    const body = Buffer.from(JSON.stringify(request));
    const named = { "x-amz-target": `DynamoDB_20120810.${operation}`, "amz-sdk-invocation-id": `call-${++this.calls}` };
    let isInDoubt = false;
    for (let attempt = 1; ; attempt++) {
      const answer = this.attempt({ ...named, "amz-sdk-request": `attempt=${attempt}` }, body);
      const luck = repeats && attempt < MOST_ATTEMPTS && !/Get|Query/.test(operation) ? random() : 1;
      let result = await (luck < LOST_SHARE / 2 ? sleep(clock, MOST_PATIENCE_MS * random() ** 3) : answer);
      if (result === undefined || (luck < LOST_SHARE && !isBug(result))) result = LOST;
      if (typeof result === "string") return JSON.parse(result);
      if (!(result instanceof RingletError)) throw result;
      // An item remembers a failed condition too. A cancelled transaction is forgotten, so another attempt may commit.
      if (result.code === "condition-failed") throw isInDoubt && operation === "TransactWriteItems" ? LOST : result;
      isInDoubt ||= result.code === "outcome-unknown";
      if (!repeats || attempt === MOST_ATTEMPTS) throw isInDoubt ? LOST : result;
      this.retries++;
    }
  }

  /** Waits for the attempts that were given up. */
  async settle(): Promise<void> {
    await Promise.all(this.running);
  }

  private attempt(headers: Record<string, string>, body: Buffer): Promise<string | Error> {
    const { db, frontEnd } = this.ports[randomBelow(this.options.random, this.ports.length)] as Sdk["ports"][number];
    const answer = frontEnd.answer(db, headers, body).catch(meaningOf);
    this.running.add(answer);
    return answer.finally(() => this.running.delete(answer));
  }
}

function isBug(result: string | Error): boolean {
  return typeof result !== "string" && !(result instanceof RingletError);
}

/** It goes by the reply that a caller would get. */
function meaningOf(error: unknown): Error {
  const { json } = refusalOf(error);
  const code = CODES[String(JSON.parse(json).__type.split("#")[1])];
  const isExpected = (error instanceof DynamoError || error instanceof RingletError) && !json.includes("Validation");
  return code && isExpected ? new RingletError(code, json) : new Error(json, { cause: error });
}
