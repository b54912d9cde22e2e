import { hash } from "node:crypto";
import type { RingletError } from "../../base/errors.js";
import { isTableName } from "../../ring/table-request.js";
import { ROLES, type Role } from "../../transport/network.js";

/** What one line of the secret file gives whoever has its secret. */
export interface Grant {
  readonly role: Role;
  readonly name: string | undefined;
  /** How a log or a message refers to it, after "the". */
  readonly label: string;
  readonly readOnly: boolean;
  /** Sorted. Absent if it may use every table. */
  readonly tables: readonly string[] | undefined;
}

const NAME = /^\w[\w.-]{0,63}$/;
const NAMESPACE_CHARACTERS = 24;

/** `parts` are the words after the secret. A word that is misspelt must never leave a token wider than was meant. */
export function parseGrant(
  role: Role,
  parts: readonly string[],
  line: number,
  refusal: (fault: string) => RingletError,
): Grant {
  const given = new Map<string, string>();
  for (const part of parts) {
    const [, word = part, value = ""] = /^(name|tables)=(.*)$/.exec(part) ?? [];
    if (word === part && part !== "read-only") {
      throw refusal("may have only name=NAME, read-only and tables=A,B after its secret, with no space inside each");
    }
    if (given.has(word)) throw refusal(`has ${word} twice`);
    given.set(word, value);
  }
  const name = given.get("name");
  if (name !== undefined && (!NAME.test(name) || ROLES.some((known) => known === name))) {
    throw refusal("needs a name of up to 64 letters, digits and _.- that is not peer, admin or client");
  }
  const listed = given.get("tables")?.split(",");
  if (listed && !listed.every(isTableName)) throw refusal("needs whole names of tables, as in tables=orders,users");
  const label = name === undefined ? `${role} token on line ${line}` : `token "${name}"`;
  const grant = { role, name, label, readOnly: given.has("read-only"), tables: listed && [...new Set(listed)].sort() };
  if (role === "peer" && isNarrow(grant)) throw refusal("limits a peer, which must reach everything");
  if (role === "admin" && grant.readOnly) throw refusal("makes an admin read-only: use the role client");
  return grant;
}

export function isNarrow({ readOnly, tables }: Grant): boolean {
  return readOnly || tables !== undefined;
}

/** Whether `wider` has the same role, and allows all that `grant` does. */
export function covers(wider: Grant, grant: Grant): boolean {
  const hasTables = !wider.tables || grant.tables?.every((table) => wider.tables?.includes(table)) === true;
  return wider.role === grant.role && (grant.readOnly || !wider.readOnly) && hasTables;
}

/**
 * Where a narrow token's transactions keep their decisions and idempotency keys. It does not depend on the secret, so it
 * outlasts a change of that. Tokens that share one have the same rights, and so gain nothing from each other.
 */
export function namespaceOf(grant: Grant): string | undefined {
  if (!isNarrow(grant)) return undefined;
  const { name, role, readOnly, tables } = grant;
  return hash("sha256", JSON.stringify(name ?? [role, readOnly, tables])).slice(0, NAMESPACE_CHARACTERS);
}
