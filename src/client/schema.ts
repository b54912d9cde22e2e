// The part of Standard Schema, version 1, that Ringlet uses. Zod, Valibot, ArkType and others all fit it.
import { RingletError } from "../base/errors.js";

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Verdict<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly SchemaIssue[] };

export interface Schema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly version: 1;
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

const MAX_ISSUES_SHOWN = 10;
const MAX_ISSUE_LENGTH = 300;

/** A value does not fit its table's schema. */
export class SchemaError extends RingletError {
  override readonly name = "SchemaError";

  constructor(
    subject: string,
    readonly issues: readonly SchemaIssue[],
  ) {
    const shown = issues.slice(0, MAX_ISSUES_SHOWN).map(describeIssue);
    if (issues.length > shown.length) shown.push(`and ${issues.length - shown.length} more`);
    super("invalid", `${subject} does not fit the schema. ${shown.join("; ")}`);
  }
}

function describeIssue({ message, path = [] }: SchemaIssue): string {
  const field = Array.from(path, (step) => String(typeof step === "object" ? step.key : step)).join(".");
  return (field === "" ? message : `${field}: ${message}`).slice(0, MAX_ISSUE_LENGTH);
}
