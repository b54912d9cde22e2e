import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_PORT } from "../../base/address.js";
import { invalid } from "../../base/errors.js";
import { FORMAT_FILE } from "../../storage/data-directory.js";

const DEFAULT_PEERS = 3;
const PORT_FILE = "first-port";
const LEFT = ".left";
const PEER_FOLDER = /^peer-(?<number>[1-9]\d*)(?<left>\.left)?$/;

/** Where one local peer lives. Its number fixes both its folder and its port. */
export interface Seat {
  readonly name: string;
  readonly dir: string;
  readonly port: number;
  readonly address: string;
}

export interface Layout {
  readonly firstPort: number;
  readonly seats: readonly Seat[];
}

/** Every peer that is in the folder, and new ones up to `peers`. Leaving one out would hide the data that it holds. */
export function planLayout(folder: string, peers: number | undefined, port: number | undefined): Layout {
  const names = namesIn(folder);
  const found = names.map((name) => PEER_FOLDER.exec(name)?.groups).filter((groups) => groups !== undefined);
  const numbers = found.filter(({ left }) => !left).map(({ number }) => Number(number));
  numbers.sort((a, b) => a - b);
  const wanted = peers ?? (numbers.length || DEFAULT_PEERS);
  let last = Math.max(0, ...found.map(({ number }) => Number(number)));
  while (numbers.length < wanted) numbers.push(++last);

  const savedPort = names.includes(PORT_FILE) ? Number(readFileSync(join(folder, PORT_FILE), "utf8")) : 0;
  const firstPort = port ?? (savedPort || DEFAULT_PORT);
  if (firstPort + last - 1 > 65_535) {
    throw invalid(`${last} ports from ${firstPort} would pass 65535: choose a lower --port`);
  }
  const seats = numbers.map((number): Seat => {
    const [name, port] = [`peer-${number}`, firstPort + number - 1];
    return { name, dir: join(folder, name), port, address: `127.0.0.1:${port}` };
  });
  return { firstPort, seats };
}

function namesIn(folder: string): string[] {
  const names = usingFolder(folder, () => (existsSync(folder) ? readdirSync(folder) : []));
  // A new, empty cluster would be founded inside it, and the peer's data would seem to be lost.
  if (names.includes(FORMAT_FILE) && !names.includes(PORT_FILE)) {
    throw invalid(`${folder} is one peer's data directory: run it with "ringlet start --dir"`);
  }
  return names;
}

export function makeFolder(folder: string): void {
  usingFolder(folder, () => mkdirSync(folder, { recursive: true }));
}

function usingFolder<T>(folder: string, use: () => T): T {
  try {
    return use();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw invalid(`Cannot use ${folder} as the cluster's folder (${code}): choose another --dir`);
  }
}

export function rememberPort(folder: string, firstPort: number): void {
  writeFileSync(join(folder, PORT_FILE), `${firstPort}\n`);
}

/** A peer that is out of the cluster can never return, so later runs skip it. Deleting its files is left to the user. */
export function retire({ dir }: Seat): string {
  renameSync(dir, dir + LEFT);
  return dir + LEFT;
}
