/** A failure as DynamoDB reports it. Clients choose an exception class, and whether to retry, by `type`. */
export class DynamoError extends Error {
  override readonly name: string = "DynamoError";

  constructor(
    /** Such as `ValidationException`. */
    readonly type: string,
    message: string,
    /** More members of the reply's body, such as `Item` or `CancellationReasons`. */
    readonly fields: Readonly<Record<string, unknown>> = {},
  ) {
    super(message);
  }
}

/** A request of the right shape that breaks a rule. */
export function validation(message: string): DynamoError {
  return new DynamoError("ValidationException", message);
}

/** A request in which something has the wrong JSON type. */
export function serialization(message: string): DynamoError {
  return new DynamoError("SerializationException", message);
}

const MAX_SHOWN_LENGTH = 80;

/** A caller's text for a message. It may be megabytes long. */
export function shown(text: string): string {
  return JSON.stringify(text.length > MAX_SHOWN_LENGTH ? `${text.slice(0, MAX_SHOWN_LENGTH)}...` : text);
}
