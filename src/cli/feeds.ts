import type { Feed } from "../client/watch/feed.js";
import { stopRequested } from "./stop-request.js";
import { printable } from "./terminal.js";

/**
 * Prints a feed's lines as they come, until Ctrl-C or until the reader goes away. `undefined` is no line. The next is
 * asked for only once this one has left, so a slow pipe fills no memory.
 */
export async function printFeed(lines: Feed<string | undefined>): Promise<void> {
  void stopRequested().then(() => lines.return());
  for await (const line of lines) {
    if (line === undefined) continue;
    const error = await new Promise((resolve) => process.stdout.write(`${printable(line)}\n`, resolve));
    // The program's own listener reports any error but a closed pipe.
    if (error) return;
  }
}
