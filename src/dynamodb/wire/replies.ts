import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { crc32 } from "node:zlib";
import { type ErrorCode, toRingletError } from "../../base/errors.js";
import { send, sendRefusal } from "../../http/replies.js";
import { DynamoError } from "../errors.js";
import { noteFailure } from "./attempts.js";

const CONTENT_TYPE = "application/x-amz-json-1.0";

/** SDKs retry a throttle and any status from 500 on, under the same invocation id. */
const TYPES: Partial<Record<ErrorCode, string>> = {
  invalid: "ValidationException",
  "too-large": "ValidationException",
  unauthorized: "AccessDeniedException",
  "no-such-table": "ResourceNotFoundException",
  "not-found": "ResourceNotFoundException",
  conflict: "ResourceInUseException",
  overloaded: "ThrottlingException",
  "outcome-unknown": "InternalServerError",
};

const STATUSES: Readonly<Record<string, number>> = { InternalServerError: 500, ServiceUnavailable: 503 };

/** Other types are DynamoDB's own. */
const NAMESPACES: Readonly<Record<string, string>> = {
  ValidationException: "com.amazon.coral.validate",
  ThrottlingException: "com.amazon.coral.availability",
  SerializationException: "com.amazon.coral.service",
  UnknownOperationException: "com.amazon.coral.service",
  AccessDeniedException: "com.amazon.coral.service",
  IncompleteSignatureException: "com.amazon.coral.service",
  InvalidSignatureException: "com.amazon.coral.service",
  MissingAuthenticationTokenException: "com.amazon.coral.service",
  UnrecognizedClientException: "com.amazon.coral.service",
};

/** Their field is spelt `Message`, and typed SDKs read no other. */
const CAPITALISED = ["TransactionCanceledException", "IdempotentParameterMismatchException"];

/** Libraries match on these words. */
export const NOT_FOUND = "Requested resource not found";

export function toDynamoError(error: unknown): DynamoError {
  if (error instanceof DynamoError) return error;
  const { code, message } = toRingletError(error);
  return new DynamoError(TYPES[code] ?? "ServiceUnavailable", code === "no-such-table" ? NOT_FOUND : message);
}

export function sendReply(response: ServerResponse, json: string): void {
  send(response, 200, headersFor(json), CONTENT_TYPE, json);
}

/** See `noteFailure` for `startedAt`. */
export function sendDynamoError(response: ServerResponse, error: unknown, startedAt?: number): void {
  noteFailure(response.req, error, startedAt);
  const { type, message, fields } = toDynamoError(error);
  const json = JSON.stringify({
    __type: `${NAMESPACES[type] ?? "com.amazonaws.dynamodb.v20120810"}#${type}`,
    [CAPITALISED.includes(type) ? "Message" : "message"]: message,
    ...fields,
  });
  sendRefusal(response, STATUSES[type] ?? 400, headersFor(json), CONTENT_TYPE, json);
}

/** A reply's JSON, from members that are JSON already and from others. */
export function jsonOf(members: string, others: object | undefined): string {
  const rest = others ? JSON.stringify(others).slice(1, -1) : "";
  return members && rest ? `{${members},${rest}}` : `{${members}${rest}}`;
}

function headersFor(json: string): string[] {
  return ["x-amzn-RequestId", randomUUID(), "x-amz-crc32", String(crc32(json))];
}
