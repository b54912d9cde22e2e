import { readFileSync } from "node:fs";
import { invalid } from "../base/errors.js";

/** A path that is really a secret or a key, given in the wrong place, must not be repeated in a message. */
const MAY_BE_SECRET = /[\w+=-]{32}|\n|^[\w+/=]{32,}$/;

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
