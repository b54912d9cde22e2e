// The first stage of validation: each parameter's JSON type, and the limits that it has by itself.
import * as v from "valibot";
import { serialization, validation } from "../errors.js";

type Schema<T> = v.GenericSchema<unknown, T>;
type Issue = v.BaseIssue<unknown>;

const MAX_FAULTS_SHOWN = 10;
/** Of a text that `parserOf` remembers. */
const MAX_KEPT_LENGTH = 4096;
const TABLE_ARN = /^arn:[^:]+:dynamodb:[^:]*:[^:]*:table\/([^/]+)$/;

export function text(least: number, most: number): Schema<string> {
  const rule = `must have ${least} to ${most} characters`;
  return v.pipe(v.string(), v.minLength(least, rule), v.maxLength(most, rule));
}

export function whole(least: number, most: number, called = ""): Schema<number> {
  const rule = `must be a whole number${called} from ${least} to ${most}`;
  return v.pipe(
    v.number(),
    v.check((number) => Number.isInteger(number) && number >= least && number <= most, rule),
  );
}

export function oneOf<const Names extends readonly string[]>(names: Names): Schema<Names[number]> {
  const rule = `must be one of ${names.join(", ")}`;
  return v.pipe(v.string(), v.values(names, rule)) as Schema<Names[number]>;
}

/** The length is checked first, so that a list of millions is not gone through. */
export function list<T>(item: Schema<T>, least: number, most: number): Schema<T[]> {
  return v.pipe(
    v.custom<unknown[]>(Array.isArray),
    v.minLength(least, `must have ${least} to ${most} members`),
    v.maxLength(most, `has too many items: the limit is ${most}`),
    v.array(item),
  );
}

/** Any JSON object. Its members are checked by what reads them. */
export const members: Schema<Record<string, unknown>> = v.custom<Record<string, unknown>>(
  (input) => typeof input === "object" && input !== null && !Array.isArray(input),
);

const isName = v.regex<string, string>(/^[\w.-]{3,255}$/, 'must have 3 to 255 ASCII letters, digits, "_", "." or "-"');

export const name: Schema<string> = v.pipe(v.string(), isName);

export function tableNameIn(arn: string): string | undefined {
  return arn.startsWith("arn:") ? TABLE_ARN.exec(arn)?.[1] : undefined;
}

/** A name, or the table's ARN. */
export const tableName: Schema<string> = v.pipe(
  v.string(),
  v.transform((given) => tableNameIn(given) ?? given),
  isName,
);

/** `path` is where `input` lies in the request, if it is a part. */
export function parse<T>(schema: Schema<T>, input: unknown, path = ""): T {
  let result = v.safeParse(schema, input);
  if (!result.success && result.issues.filter(dropIfNull).length > 0) result = v.safeParse(schema, input);
  if (result.success) return result.output;
  const misfit = result.issues.find(({ kind, input }) => kind === "schema" && input !== undefined);
  if (misfit) throw serialization(`${nameOf(misfit, path) || "The request"} has the wrong JSON type`);
  // DynamoDB reports a bad table name by itself, and all other faults together.
  const first = result.issues.filter((issue) => nameOf(issue, path) === "tableName");
  const issues = first.length > 0 ? first : result.issues;
  const faults = issues
    .slice(0, MAX_FAULTS_SHOWN)
    .map((issue) => `${nameOf(issue, path)} ${issue.kind === "schema" ? "is required" : issue.message}`);
  throw validation(`${issues.length} validation error${issues.length > 1 ? "s" : ""}: ${faults.join("; ")}`);
}

/**
 * As `parse`, for a schema that is used often. A request has a few of its operation's many parameters, and mostly with the
 * values that the last request had. So this checks only those that are given and new, and leaves any doubt to `parse`.
 */
export function parserOf<T>(schema: Schema<T>): (input: unknown) => T {
  if (!("entries" in schema) || "pipe" in schema) return (input) => parse(schema, input);
  const entries = Object.entries(schema.entries as v.ObjectEntries);
  const known = new Map(
    entries.map(([name, own]) => {
      const isRequired = own.type !== "optional" || v.getDefault(own) !== undefined;
      return [name, { own, isRequired, passed: undefined as unknown }];
    }),
  );
  const required = [...known.values()].filter(({ isRequired }) => isRequired).length;
  return (input) => {
    let missing = required;
    for (const name in input as object) {
      const [value, member] = [(input as Record<string, unknown>)[name], known.get(name)];
      if (!member) return parse(schema, input);
      if (member.isRequired) missing--;
      if (value === member.passed) continue;
      const { success, output } = v.safeParse(member.own, value);
      if (!success || output !== value) return parse(schema, input);
      if (typeof value === "string" ? value.length <= MAX_KEPT_LENGTH : typeof value !== "object")
        member.passed = value;
    }
    return missing === 0 ? (input as T) : parse(schema, input);
  };
}

/** A member that is null counts as absent. Few clients send one, so it is looked for only after a failure. */
function dropIfNull({ input, path }: Issue): boolean {
  const step = path?.at(-1);
  return input === null && step?.type === "object" && Reflect.deleteProperty(step.input, step.key);
}

/** As DynamoDB names it, such as `keySchema.1.keyType`. */
function nameOf({ path = [] as never }: Issue, prefix: string): string {
  const steps = path.map(({ key }) =>
    typeof key === "number" ? key + 1 : String(key).replace(/^./, (letter) => letter.toLowerCase()),
  );
  return [...(prefix ? [prefix] : []), ...steps].join(".");
}
