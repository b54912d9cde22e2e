import type { Action, Model, Operation } from "../../../src/tools/chaos/history.js";

type Extra = Partial<Operation>;

/** Shorthand for the operations of one key. */
export function operationsOn(model: Model) {
  const op = (start: number, end: number, action: Action, extra: Extra = {}): Operation => ({
    table: "t",
    key: "k",
    model,
    caller: 1,
    start,
    end,
    action,
    outcome: "ok",
    ...extra,
  });
  return {
    op,
    put: (start: number, end: number, value: string, extra?: Extra) => op(start, end, { type: "put", value }, extra),
    putIf: (start: number, end: number, expect: string | null, value: string, extra?: Extra) =>
      op(start, end, { type: "put", value, expect }, extra),
    remove: (start: number, end: number, extra?: Extra) => op(start, end, { type: "delete" }, extra),
    get: (start: number, end: number, result: Operation["result"], extra?: Extra) =>
      op(start, end, { type: "get" }, { result, ...extra }),
    add: (start: number, end: number, element: string, extra?: Extra) =>
      op(start, end, { type: "add", element }, extra),
    increment: (start: number, end: number, result: number | undefined, extra?: Extra) =>
      op(start, end, { type: "increment", by: 1 }, { result, ...extra }),
  };
}

export const unknown = { outcome: "outcome-unknown" } as const;
export const refused = { outcome: "unavailable" } as const;
export const unmet = { outcome: "condition-failed" } as const;
export const final = { final: true } as const;
