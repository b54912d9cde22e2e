import { createHash } from "node:crypto";
import { invalid, RingletError } from "../base/errors.js";
import { incrementIntent, patchIntent } from "../client/commands.js";
import { Format } from "../client/format.js";
import { dateOf } from "../client/items.js";
import { aboutKey } from "../client/keys.js";
import { checkOptions, type OptionName } from "../client/options.js";
import type { Session } from "../client/session/session.js";
import { type CommandIntent, versionToken, writeResultOf } from "../client/session/strong-operations.js";
import type { Entry } from "../client/transaction/draft.js";
import { TransactionError } from "../client/transaction/failures.js";
import type { Run } from "../client/transaction/run.js";
import { checkIntent, guardsOf } from "../client/transaction/table.js";
import { callTransaction } from "../client/transaction/transaction.js";
import { contentOf } from "../client/values.js";
import { storing } from "../model/command.js";
import type { ValueKind } from "../model/content.js";
import type { Answer } from "../protocol/strong-items.js";
import { type BatchRequest, parseBatch, TRANSACTION_REQUESTS } from "./batch-request.js";
import { readJson } from "./body.js";
import { conditionsOf } from "./conditions.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { jsonList, readingJson } from "./readings.js";
import { errorMember, JSON_TYPE, send, statusOf } from "./replies.js";

/** Room for 4 MiB of values as base64. */
const MAX_BODY_BYTES = 6 * 1024 * 1024;
/** For the values in the results of gets, and again of patches. */
const MAX_READ_BYTES = 16 * 1024 * 1024;

export const postTransaction: Endpoint = endpoint(
  { headers: ["Idempotency-Key"], body: true },
  async ({ database: { origin: session }, request, response }) => {
    const options = conditionsOf(request.headers);
    checkOptions(options, ["idempotencyKey"]);
    const body = await readJson(response, MAX_BODY_BYTES);
    const requests = parseBatch(body, TRANSACTION_REQUESTS).map((parsed, at) => {
      if (parsed instanceof RingletError) throw new RingletError(parsed.code, `Request ${at}: ${parsed.message}`);
      return parsed;
    });
    const intents = intentsOf(requests);
    let latest: { stored: unknown; outcomes: (Buffer | Entry)[] } | undefined;
    const work = async (run: Run): Promise<(string | null)[]> => {
      const outcomes = await perform(run, requests, intents);
      // What the writes give is known only once the idempotency key has been stored too.
      const stored = options.idempotencyKey ? outcomes.map((one) => (Buffer.isBuffer(one) ? String(one) : null)) : [];
      latest = { stored, outcomes };
      return stored;
    };
    try {
      const digest = options.idempotencyKey && createHash("sha256").update(body.source).digest("base64");
      const stored = await callTransaction(session, options, work, digest);
      const results = latest?.stored === stored ? resultsOf(session, latest.outcomes) : undefined;
      const repeats = (): Buffer[] => stored.map((json) => Buffer.from(json ?? '{"status":204}'));
      const head = results ? '{"results":' : '{"repeated":true,"results":';
      send(response, 200, [], JSON_TYPE, jsonList(head, results ?? repeats(), "}\n"));
    } catch (error) {
      if (!(error instanceof TransactionError)) throw error;
      send(response, statusOf(error), [], JSON_TYPE, failureBody(error, intents));
    }
  },
);

/** Nothing for a get. */
function intentsOf(requests: readonly BatchRequest[]): (CommandIntent | undefined)[] {
  const written = new Set<string>();
  return requests.map((request) => {
    const { op, table, key } = request;
    try {
      const intent = intentOf(request);
      // An item gets one version, so only its last write could be told its result.
      if (intent && written.size === written.add(JSON.stringify([table, key])).size) {
        throw invalid(`A transaction writes or checks each item once: put the condition on the ${op}, or combine them`);
      }
      return intent;
    } catch (error) {
      throw aboutKey(key, error);
    }
  });
}

function intentOf({ op, options: given, bytes, patch }: BatchRequest): CommandIntent | undefined {
  const { by = 1, ...options } = given;
  checkOptions(options, Object.keys(options) as OptionName[]);
  const format = Format.PLAIN;
  if (patch) return patchIntent(format, patch, options);
  if (op === "get") return undefined;
  if (op === "check") return checkIntent(format, options);
  if (op === "increment") return incrementIntent(format, by as number, options);
  const guards = guardsOf(format, options);
  if (op === "put") return { ...guards, change: storing(contentOf(bytes, options.kind as ValueKind)) };
  if (op === "touch" && options.ttl === undefined) throw invalid('touch needs the new lifetime, as in "ttl": "30m"');
  return { ...guards, change: { kind: op === "touch" ? "touch" : "delete" } };
}

/** The result of each get, and the entry of each write. */
async function perform(
  run: Run,
  requests: readonly BatchRequest[],
  intents: readonly (CommandIntent | undefined)[],
): Promise<(Buffer | Entry)[]> {
  let readBytes = 0;
  const outcomes = requests.map(async ({ table, key }, at) => {
    const intent = intents[at];
    if (intent) return run.write(table, key, intent);
    const reading = await run.read(table, key);
    readBytes += reading.contents[0]?.bytes.length ?? 0;
    if (readBytes <= MAX_READ_BYTES) return readingJson(reading, { withStatus: true });
    throw new RingletError("too-large", "The transaction's gets are over the limit of 16 MiB, so nothing was written");
  });
  return Promise.all(outcomes);
}

function resultsOf(session: Session, outcomes: readonly (Buffer | Entry)[]): Buffer[] {
  let room = MAX_READ_BYTES;
  return outcomes.map((outcome) => {
    if (Buffer.isBuffer(outcome)) return outcome;
    const answer = outcome.answers[0] as Answer;
    const { number, value: bytes, expiresAt } = answer;
    const version = versionToken(session, answer.version, outcome.position);
    const kind = outcome.commands[0]?.change.kind;
    room -= bytes?.length ?? 0;
    if (bytes && room >= 0) {
      const contents = [{ kind: "json", expiresAt, bytes } as const];
      return readingJson({ contents, version, basis: "quorum" }, { withStatus: true });
    }
    const result =
      kind === "increment"
        ? { status: 200, kind: "json", value: number, version, expiresAt: dateOf(expiresAt) }
        : { status: 204, ...writeResultOf(answer, version) };
    return Buffer.from(JSON.stringify(result));
  });
}

function failureBody(error: TransactionError, intents: readonly (CommandIntent | undefined)[]): string {
  const places = intents.flatMap((intent, at) => (intent ? at : []));
  const failures = error.failures.map(({ key: whole, index, ...rest }) => {
    const [key, sort] = typeof whole === "string" ? [whole] : whole;
    return { index: places[index], key, sort, ...rest };
  });
  return `{${errorMember(error)},"failures":${JSON.stringify(failures)}}\n`;
}
