/** Controls, which can drive a terminal, and the marks that break a line or reverse its direction. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** The escapes are JSON's, so a line of JSON still parses to the same value. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

/** Results go to standard output. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

/** Remarks go to standard error, so that a pipe gets results alone. */
export function note(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

export function printJson(...values: unknown[]): void {
  for (const value of values) print(JSON.stringify(value));
}

export function printTable(rows: readonly (readonly (string | number)[])[], indent = ""): void {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  const widths: number[] = [];
  for (const row of cells) for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  for (const row of cells) print((indent + row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join("  ")).trimEnd());
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}

export function keyText({ key, sort }: { readonly key: string; readonly sort?: string | number | undefined }): string {
  return JSON.stringify(sort === undefined ? key : [key, sort]);
}

/** Long enough to name a peer in any command. */
export function shortId(id: string): string {
  return id.slice(0, 8);
}

export function byAddress<Peer extends { readonly address: string }>(peers: readonly Peer[]): Peer[] {
  return peers.toSorted((a, b) => a.address.localeCompare(b.address, "en", { numeric: true }));
}
