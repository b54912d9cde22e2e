import { randomBytes } from "node:crypto";
import type { ServerResponse } from "node:http";
import { crc32 } from "node:zlib";
import { type ErrorCode, toRingletError } from "../../base/errors.js";
import { sendRefusal } from "../../http/replies.js";
import { DynamoError } from "../errors.js";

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
  const headers = headersFor(json);
  const length = Buffer.byteLength(json);
  headers.push("Content-Type", CONTENT_TYPE, "Content-Length", String(length));
  // Text that is all ASCII is copied to the socket as it is, where UTF-8 would be encoded once more.
  response.writeHead(200, headers).write(json, length === json.length ? "latin1" : "utf8");
  // Given the text, `end` would add an empty chunk, and Node's way of writing several chunks is far slower than for one.
  response.socket?.uncork();
  response.end();
}

export function refusalOf(error: unknown): { status: number; json: string } {
  const { type, message, fields } = toDynamoError(error);
  const json = JSON.stringify({
    __type: `${NAMESPACES[type] ?? "com.amazonaws.dynamodb.v20120810"}#${type}`,
    [CAPITALISED.includes(type) ? "Message" : "message"]: message,
    ...fields,
  });
  return { status: STATUSES[type] ?? 400, json };
}

export function sendDynamoError(response: ServerResponse, error: unknown): void {
  const { status, json } = refusalOf(error);
  sendRefusal(response, status, headersFor(json), CONTENT_TYPE, json);
}

/** A reply's JSON, from members that are JSON already and from others. */
export function jsonOf(members: string, others: object | undefined): string {
  const rest = others ? JSON.stringify(others).slice(1, -1) : "";
  return members && rest ? `{${members},${rest}}` : `{${members}${rest}}`;
}

/** A request's id is this process's own, and a count. */
let idPrefix: string | undefined;
let replies = 0;

function headersFor(json: string): string[] {
  idPrefix ??= `${randomBytes(12).toString("hex")}-`;
  return ["x-amzn-RequestId", idPrefix + ++replies, "x-amz-crc32", String(crc32(json))];
}
