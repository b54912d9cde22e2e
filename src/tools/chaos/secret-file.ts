import { type Random, randomId } from "../../base/random.js";

export const OWN_TABLE = "tenant";

const GRANTS = {
  peer: ["peer", ""],
  admin: ["admin", ""],
  client: ["client", ""],
  writer: ["client", `name=writer tables=${OWN_TABLE}`],
  reader: ["client", `name=reader read-only tables=${OWN_TABLE}`],
} as const;
/** The others belong to the workload's clients, which keep one token for the whole run. */
const ROTATED = ["peer", "writer", "reader"] as const;

export type Tokens = Readonly<Record<keyof typeof GRANTS, string>>;

export function drawTokens(random: Random): Tokens {
  const draw = (): string => randomId(random) + randomId(random);
  return { peer: draw(), admin: draw(), client: draw(), writer: draw(), reader: draw() };
}

export function successorsOf(tokens: Tokens, random: Random): Tokens {
  const drawn = drawTokens(random);
  return { ...tokens, ...Object.fromEntries(ROTATED.map((name) => [name, drawn[name]])) };
}

/** A secret file that accepts all of these. Peers send the first. */
export function secretFileOf(...accepted: Tokens[]): string {
  const lines = accepted.flatMap((tokens) =>
    Object.entries(GRANTS).map(([name, [role, limits]]) => `${role} ${tokens[name as keyof Tokens]} ${limits}\n`),
  );
  return [...new Set(lines)].join("");
}
