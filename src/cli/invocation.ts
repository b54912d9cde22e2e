import { basename, delimiter, dirname, relative, resolve } from "node:path";
import { DEFAULT_PORT } from "../base/address.js";

/** npm runs a script from the package's root, wherever the user stands. */
const userFolder = (): string => process.env.INIT_CWD ?? process.cwd();

/** What the user must type to run this program again: a fresh clone has no `ringlet` on its PATH. */
export function invocation(): string {
  const script = process.argv[1] ?? "";
  if (basename(script) === "ringlet") {
    if (basename(dirname(script)) === ".bin" && process.env.npm_command) return "npx ringlet";
    if (process.env.PATH?.split(delimiter).includes(dirname(script))) return "ringlet";
  }
  return `node ${shellPath(script)}`;
}

/** A command that can be pasted, and that reaches the cluster at `peer`. */
export function suggestion(command: string, peer = ""): string {
  const isImplied = peer === `127.0.0.1:${DEFAULT_PORT}` && (process.env.RINGLET_PEER ?? peer) === peer;
  return `${invocation()} ${command}${isImplied ? "" : ` --peer ${shellWord(peer)}`}`;
}

export function shellPath(path: string): string {
  const near = relative(userFolder(), path);
  return shellWord(near.startsWith("..") || near === "" ? resolve(path) : near);
}

export function shellWord(word: string): string {
  // cmd.exe knows no single quotes, and a backslash is plain there.
  if (process.platform === "win32") return /^[\w+:.\\/-]+$/.test(word) ? word : `"${word.replaceAll('"', '""')}"`;
  return /^[\w@+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
