// Types that catch a caller's mistakes. Each refuses only what is surely wrong: a value whose type says too little, such
// as a `string` from the environment, passes, and is checked when the call is made.
import type { Key } from "../ring/keys.js";

/** True for "30m", and false for `string` and for patterns such as `${string}m`. */
type IsLiteral<Text extends string> = Record<never, never> extends Record<Text, 1> ? false : true;

type Unit = "ms" | "s" | "m" | "h" | "d";
type NeedsUnit = "a duration with its unit (ms, s, m, h or d), such as 30m";

type Duration<D extends string> = D extends `${number}`
  ? NeedsUnit
  : IsLiteral<D> extends false
    ? D
    : D extends `${number}${"" | " "}${Unit}`
      ? D
      : NeedsUnit;

/** Options whose durations have units. `D` is inferred from the call. */
export type Timed<Options, D extends string> = Options & {
  readonly [Name in keyof Options & ("timeout" | "retryFor" | "ttl" | "initialTtl")]?: Duration<D> | undefined;
};

/** A key that is not a bare string, if the table is known to have sort keys. `K` is inferred from the call. */
export type KeyIn<Sorted extends boolean, K extends Key> = [Sorted] extends [true]
  ? [K] extends [string]
    ? readonly [key: string, sort: string | number]
    : K
  : Key;

/** The paths of a recursive type never end, so those past this many steps all pass. */
type MaxSteps = 5;

type Paths<T, Steps extends unknown[] = []> = unknown extends T
  ? string
  : T extends string | number | boolean | null | undefined | Uint8Array | Date
    ? never
    : Steps["length"] extends MaxSteps
      ? string
      : T extends readonly (infer Element)[]
        ? Below<number, Element, Steps> | (Element extends readonly unknown[] ? never : Paths<Element, Steps>)
        : [keyof T] extends [never]
          ? string
          : { [Name in keyof T]-?: Name extends string | number ? Below<Name, T[Name], Steps> : never }[keyof T];

type Below<Name extends string | number, Value, Steps extends unknown[]> =
  `${Name}` | `${Name}.${Paths<Value, [...Steps, unknown]>}`;

/**
 * The dotted paths of a table's values. In code that is generic in `T`, no path can be judged. The detour through `keyof`
 * has the compiler then fall back on the constraint of `Fields`, which allows them all.
 */
export type FieldOf<T> = keyof ({
  [Path in [Paths<T>] extends [never] ? string : Paths<T>]: 1;
} extends infer Fields extends Record<string, 1>
  ? Fields
  : never);

/** A field's name that is not a misspelt literal. `F` is inferred from the call. */
export type Field<T, F extends string> = F extends unknown ? (IsLiteral<F> extends true ? FieldOf<T> : F) : never;

/** An object with one of these for some of the fields. */
export type ByField<T, Value> = { readonly [Path in FieldOf<T>]?: Value };
