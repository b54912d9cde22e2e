// What every request with expressions has in common.
import * as v from "valibot";
import { validation } from "../errors.js";
import { Bindings } from "../expressions/bindings.js";
import { compileAttributesToGet, compileProjection, type Projection } from "../expressions/projection.js";
import { list, members, text } from "../wire/parameters.js";

export const bindingParameters = {
  ExpressionAttributeNames: v.optional(members),
  ExpressionAttributeValues: v.optional(members),
};

export const projectionParameters = {
  ProjectionExpression: v.optional(v.string()),
  AttributesToGet: v.optional(list(text(1, 65_535), 1, 4096)),
  ExpressionAttributeNames: v.optional(members),
};

const EXPRESSIONS = [
  "ConditionExpression",
  "UpdateExpression",
  "ProjectionExpression",
  "FilterExpression",
  "KeyConditionExpression",
] as const;
const OLDER = [
  "Expected",
  "AttributeUpdates",
  "AttributesToGet",
  "ConditionalOperator",
  "KeyConditions",
  "QueryFilter",
  "ScanFilter",
] as const;
const BINDINGS = ["ExpressionAttributeNames", "ExpressionAttributeValues"] as const;
const KINDS = new Map<string, readonly string[]>(
  [EXPRESSIONS, OLDER, BINDINGS].flatMap((kind) => kind.map((name) => [name, kind] as const)),
);

type Request = { readonly [Name in (typeof EXPRESSIONS | typeof OLDER | typeof BINDINGS)[number]]?: unknown };

/** Compile each expression of the request with these, and then call `checkAllUsed`. */
export function bindingsOf(request: Request): Bindings {
  let expression: string | undefined;
  let older: string | undefined;
  let stray: string | undefined;
  for (const name in request) {
    const kind = KINDS.get(name);
    if (kind === undefined || request[name as keyof Request] === undefined) continue;
    if (kind === EXPRESSIONS) expression ??= name;
    else if (kind === OLDER) older ??= name;
    else stray ??= name;
  }
  if (expression && older) {
    throw validation(`Can not use both expression and non-expression parameters: choose ${expression} or ${older}`);
  }
  if (stray && !expression) throw validation(`${stray} can only be specified when using expressions`);
  return new Bindings(request.ExpressionAttributeNames, request.ExpressionAttributeValues);
}

interface Projecting extends Request {
  readonly ProjectionExpression?: string | undefined;
  readonly AttributesToGet?: string[] | undefined;
}

export function projectionIn(
  { ProjectionExpression, AttributesToGet }: Projecting,
  bindings: Bindings,
): Projection | undefined {
  if (ProjectionExpression !== undefined) return compileProjection(ProjectionExpression, bindings);
  return AttributesToGet && compileAttributesToGet(AttributesToGet);
}

/** For a request that can have no other expression. */
export function soleProjectionIn(request: Projecting): Projection | undefined {
  const bindings = bindingsOf(request);
  const projection = projectionIn(request, bindings);
  bindings.checkAllUsed();
  return projection;
}
