import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import { invalid, type RingletError } from "../base/errors.js";
import { ROLES, type Role } from "../transport/network.js";

const MIN_SECRET_CHARACTERS = 32;
/** Catches a placeholder such as a row of x. Random hex of the least length falls below it once in 10^12. */
const MIN_DISTINCT_CHARACTERS = 6;
/** A path that is really a secret or a key, given in the wrong place, must not be repeated in a message. */
const MAY_BE_SECRET = /[\w+=-]{32}|\n|^[\w+/=]{32,}$/;

interface Entry {
  readonly role: Role;
  readonly secret: string;
  readonly digest: Buffer;
}

/** The secrets that a process accepts. No message of this module quotes the file, since any part may be a secret. */
export class Secrets {
  // Truly private, so that logging the options cannot print them.
  readonly #entries: Entry[] = [];

  /** Each line is a role and a secret. A role may have several. */
  constructor(text: string) {
    for (const [index, untrimmed] of text.split(/\r\n?|\n/).entries()) {
      // Trimming takes a byte-order mark too.
      const line = untrimmed.replace(/(^|\s)#.*/, "").trim();
      if (line !== "") this.add(line, (fault) => invalid(`Line ${index + 1} of the secret file ${fault}`));
    }
  }

  /** What this process sends in that role: the first one listed. */
  tokenFor(role: Role): string | undefined {
    return this.#entries.find((entry) => entry.role === role)?.secret;
  }

  /** The tokens that may sign a DynamoDB request under this access key id. */
  tokensOf(accessKeyId: string): string[] {
    return this.#entries.filter(({ role }) => role === accessKeyId).map(({ secret }) => secret);
  }

  /** Compares digests, and all of them, so that the time taken tells nothing of any secret. */
  roleOf(token: string): Role | undefined {
    const digest = digestOf(token);
    let role: Role | undefined;
    for (const entry of this.#entries) if (timingSafeEqual(entry.digest, digest)) role = entry.role;
    return role;
  }

  private add(line: string, refusal: (fault: string) => RingletError): void {
    const [, name, secret = ""] = /^(\w+)\s*[\s=:]\s*([\w+/.~-][\w+/.~=-]*)$/.exec(line) ?? [];
    const role = ROLES.find((known) => known === name?.toLowerCase());
    if (!role) throw refusal("must be peer, admin or client, then a space and a secret of letters, digits and +/=.~_-");
    if (secret.length < MIN_SECRET_CHARACTERS || new Set(secret).size < MIN_DISTINCT_CHARACTERS) {
      throw refusal(
        `is too easy to guess: use ${MIN_SECRET_CHARACTERS} or more random characters, as "ringlet secrets" does`,
      );
    }
    if (this.roleOf(secret)) throw refusal("repeats an earlier secret: each role needs its own");
    this.#entries.push({ role, secret, digest: digestOf(secret) });
  }
}

export function newSecretFile(): string {
  const lines = ROLES.toReversed().map((role) => `${role} ${randomBytes(32).toString("hex")}\n`);
  return `# Ringlet's secrets. Every line of a role is accepted, and its first is the one that is sent.\n${lines.join("")}`;
}

function digestOf(secret: string): Buffer {
  return hash("sha256", secret, "buffer");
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
