import { median } from "./targets.js";

type Row = readonly (string | number)[];

/** The first column is text, and the rest are figures. */
export function printMarkdownTable(heading: Row, rows: readonly Row[]): void {
  const rule = heading.map((_, column) => (column === 0 ? "---" : "--:"));
  console.log(`\n${[heading, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n")}`);
}

export function printParagraph(...sentences: string[]): void {
  console.log(`\n${sentences.join(" ")}`);
}

export function figure(value: number, digits = 0): string {
  return value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export function medianAndSpread(values: readonly number[], digits = 0): [median: string, spread: string] {
  return [figure(median(values), digits), [Math.min, Math.max].map((end) => figure(end(...values), digits)).join("–")];
}

/** The run goes on, so that the other figures are not lost, and then fails. */
export function reportFault(message: string): void {
  process.exitCode = 1;
  printParagraph(`**FAILED**: ${message}`);
}

/** A cell that names the target. A miss fails the run. */
export function verdict(target: string, isMet: boolean): string {
  if (!isMet) process.exitCode = 1;
  return `${target}: ${isMet ? "met" : "MISSED"}`;
}
