import { hash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { invalid, type RingletError } from "../base/errors.js";
import { ROLES, type Role } from "../transport/network.js";
import { covers, type Grant, isNarrow, parseGrant } from "./access/grant.js";

const MIN_SECRET_CHARACTERS = 32;
/** Catches a placeholder such as a row of x. Random hex of the least length falls below it once in 10^12. */
const MIN_DISTINCT_CHARACTERS = 6;
/** A path that is really a secret or a key, given in the wrong place, must not be repeated in a message. */
const MAY_BE_SECRET = /[\w+=-]{32}|\n|^[\w+/=]{32,}$/;

const LINE = /^(\w+)\s*[\s=:]\s*(?!name=|tables=)([\w+/.~-][\w+/.~=-]*)(?:\s+(\S.*))?$/;

export interface Token extends Grant {
  /** The digest of its secret. */
  readonly id: string;
}

/** The secrets that a process accepts. No message of this module quotes the file, since any part may be a secret. */
export class Secrets {
  // Truly private, so that logging the options cannot print them.
  readonly #byId = new Map<string, Token>();
  readonly #byKeyId = new Map<string, string[]>();

  /** Each line is a role, a secret, and perhaps a name and limits. A role may have several. */
  constructor(text: string) {
    for (const [index, untrimmed] of text.split(/\r\n?|\n/).entries()) {
      // Trimming takes a byte-order mark too.
      const line = untrimmed.replace(/(^|\s)#.*/, "").trim();
      if (line !== "") this.add(line, index + 1);
    }
  }

  /** What this process sends in that role: the first one listed that has no limits. */
  tokenFor(role: Role): string | undefined {
    return this.tokensOf(role).find((secret) => !isNarrow(this.find(secret) as Token));
  }

  /** The secrets with this role or name, which is how a DynamoDB request's access key id names them. */
  tokensOf(roleOrName: string): readonly string[] {
    return this.#byKeyId.get(roleOrName) ?? [];
  }

  /** By its digest, so that the time taken tells nothing of any secret. */
  find(secret: string): Token | undefined {
    return this.withId(idOf(secret));
  }

  withId(id: string): Token | undefined {
    return this.#byId.get(id);
  }

  private add(line: string, number: number): void {
    const refusal = (fault: string): RingletError => invalid(`Line ${number} of the secret file ${fault}`);
    const [, word, secret = "", parts] = LINE.exec(line) ?? [];
    const role = ROLES.find((known) => known === word?.toLowerCase());
    if (!role) throw refusal("must be peer, admin or client, then a space and a secret of letters, digits and +/=.~_-");
    if (secret.length < MIN_SECRET_CHARACTERS || new Set(secret).size < MIN_DISTINCT_CHARACTERS) {
      throw refusal(
        `is too easy to guess: use ${MIN_SECRET_CHARACTERS} or more random characters, as "ringlet secrets" does`,
      );
    }
    if (this.find(secret)) throw refusal("repeats an earlier secret: each role needs its own");
    const token = { ...parseGrant(role, parts?.split(/\s+/) ?? [], number, refusal), id: idOf(secret) };
    const [earlier] = token.name === undefined ? [] : this.tokensOf(token.name);
    const namesake = earlier === undefined ? token : (this.find(earlier) as Token);
    // Tokens of one name share a namespace, through which the narrower could act as the wider.
    if (!covers(namesake, token) || !covers(token, namesake)) {
      throw refusal("has the name of an earlier line, so it needs the same role and limits");
    }
    this.#byId.set(token.id, token);
    for (const keyId of token.name === undefined ? [role] : [role, token.name]) {
      if (!this.#byKeyId.get(keyId)?.push(secret)) this.#byKeyId.set(keyId, [secret]);
    }
  }
}

export function newSecretFile(): string {
  const lines = ROLES.toReversed().map((role) => `${role} ${randomBytes(32).toString("hex")}\n`);
  const head = [
    "# Ringlet's secrets. Every line of a role is accepted, and its first with no limits is the one that is sent.\n",
    "# After its secret, a line may have: name=reports read-only tables=orders,users\n",
  ];
  return [...head, ...lines].join("");
}

function idOf(secret: string): string {
  return hash("sha256", secret, "base64");
}

/** Reads a file of secrets, a key or a certificate. `what` names it in an error. */
export function readPrivateFile(path: string, what: string): string {
  try {
    const bytes = readFileSync(path);
    // Windows PowerShell's `>` writes UTF-16.
    return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
  } catch (error) {
    const named = MAY_BE_SECRET.test(path) ? what : `${what} ${path}`;
    const { code } = error as NodeJS.ErrnoException;
    throw invalid(`Cannot read ${named} (${code}): give the path of a file that this user may read`);
  }
}
