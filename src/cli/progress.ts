import { clearScreenDown, moveCursor } from "node:readline";
import { note } from "./terminal.js";

const BAR_WIDTH = 20;
/** A log needs far fewer updates than a screen. */
const LOG_EVERY_MS = 2000;

export function bar(done: number, total: number): string {
  const fraction = total > 0 ? Math.min(1, done / total) : 1;
  const filled = "#".repeat(Math.floor(fraction * BAR_WIDTH));
  return `[${filled.padEnd(BAR_WIDTH, "-")}] ${String(Math.floor(fraction * 100)).padStart(3)}%`;
}

/** Lines on standard error that a terminal redraws in place. */
export class Progress {
  private shown: readonly string[] = [];
  private loggedAt = Number.NEGATIVE_INFINITY;

  show(lines: readonly string[]): void {
    const { isTTY, columns } = process.stderr;
    if (lines.join() === this.shown.join()) return;
    if (!isTTY && performance.now() - this.loggedAt < LOG_EVERY_MS) return;
    this.clear();
    // A line that wrapped would throw off the count of those to erase.
    note(...lines.map((line) => (isTTY && columns > 0 ? line.slice(0, columns - 1) : line)));
    this.shown = lines;
    this.loggedAt = performance.now();
  }

  clear(): void {
    if (process.stderr.isTTY) {
      moveCursor(process.stderr, 0, -this.shown.length);
      clearScreenDown(process.stderr);
    }
    this.shown = [];
  }
}

export function withProgress<T>(work: (show: (...lines: string[]) => void) => Promise<T>): Promise<T> {
  const display = new Progress();
  return work((...lines) => display.show(lines)).finally(() => display.clear());
}
