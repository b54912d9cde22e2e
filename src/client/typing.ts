// Types that catch a caller's mistakes. Each refuses only what is surely wrong: a value whose type says too little, such
// as a `string` from the environment, passes, and is checked when the call is made.
import type { Where } from "../model/where.js";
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
} & { readonly [Name in keyof Options & "changes"]?: Duration<D> | false | undefined };

/** A key that is not a bare string, if the table is known to have sort keys. `K` is inferred from the call. */
export type KeyIn<Sorted extends boolean, K extends Key> = [Sorted] extends [true]
  ? [K] extends [string]
    ? readonly [key: string, sort: string | number]
    : K
  : Key;

/** The paths of a recursive type never end, so those past this many steps all pass. */
type MaxSteps = 5;

type Leaf = string | number | boolean | null | undefined | Uint8Array | Date;

/** The paths that begin with the name of a member of `T`, or of its elements. */
type Paths<T, Steps extends unknown[] = []> = T extends Leaf
  ? never
  : T extends readonly (infer Element)[]
    ? Paths<Exclude<Element, readonly unknown[]>, Steps>
    : [keyof T] extends [never]
      ? string
      : { [Name in keyof T]-?: `${Name & (string | number)}${"" | Below<T[Name], [...Steps, 1]>}` }[keyof T];

/** How a path can go on from a value: ".name", "[0]", "[0].name" and so on. */
type Below<T, Steps extends unknown[]> = unknown extends T
  ? Anything
  : T extends Leaf
    ? never
    : Steps["length"] extends MaxSteps
      ? Anything
      :
          | `.${Paths<T, Steps>}`
          | (T extends readonly (infer Element)[] ? `[${number}]${"" | Below<Element, [...Steps, 1]>}` : never);

type Anything = `.${string}` | `[${string}`;

/** Paths with an escape, or into a value that is itself an array, are not judged. */
type AllPaths<T> = unknown extends T
  ? string
  : [Paths<T>] extends [never]
    ? string
    : Paths<T> | `[${string}` | `${string}\\${string}`;

/**
 * The dotted paths of a table's values. In code that is generic in `T`, no path can be judged. The detour through `keyof`
 * has the compiler then fall back on the constraint of `Fields`, which allows them all.
 */
export type FieldOf<T> = keyof ({
  [Path in AllPaths<T>]: 1;
} extends infer Fields extends Record<string, 1>
  ? Fields
  : never);

/** A field's name that is not a misspelt literal. `F` is inferred from the call. */
export type Field<T, F extends string> = F extends unknown ? (IsLiteral<F> extends true ? FieldOf<T> : F) : never;

/** An object with one of these for some of the fields. */
export type ByField<T, Value> = { readonly [Path in FieldOf<T>]?: Value };

type Wanted = Exclude<Where, readonly string[]>[string];

/**
 * Conditions on fields that the values have. `W` is inferred as the fields that the call names, and lets through an object
 * whose fields are any strings.
 */
export type WhereIn<T, W extends string> =
  | (ByField<T, Wanted> & { readonly $or?: readonly ByField<T, Wanted>[] })
  | (string extends W ? { readonly [Path in W]: Wanted } : never)
  | readonly string[];

/** The options of a write, whose `if` names fields that the values have. */
export type Guarded<Options, T, W extends string, D extends string> = Timed<Omit<Options, "if">, D> & {
  readonly if?: WhereIn<T, W>;
};
