import { fstatSync, writeFileSync } from "node:fs";
import { Command } from "commander";
import { RELEASE } from "../base/release.js";
import { addChaosCommand } from "./chaos.js";
import { addBenchCommand } from "./commands/bench.js";
import { addCompareCommand } from "./commands/compare.js";
import { addHotCommands } from "./commands/hot.js";
import { addIndexCommands } from "./commands/indexes.js";
import { addInspectionCommands } from "./commands/inspection.js";
import { addItemCommands } from "./commands/items.js";
import { addListingCommands } from "./commands/listings.js";
import { addMemberCommands } from "./commands/members.js";
import { addPeerCommands } from "./commands/peers.js";
import { addRebalanceCommands } from "./commands/rebalance.js";
import { addRepairCommand } from "./commands/repair.js";
import { addTableCommands } from "./commands/tables.js";
import { addTransferCommands } from "./commands/transfer.js";
import { reportFailure } from "./failure.js";
import { printableLines } from "./terminal.js";

/** Each of these only declares its commands. Heavy modules are imported when one runs, so that all start quickly. */
const COMMAND_GROUPS = [
  addPeerCommands,
  addItemCommands,
  addListingCommands,
  addTableCommands,
  addIndexCommands,
  addTransferCommands,
  addInspectionCommands,
  addMemberCommands,
  addRebalanceCommands,
  addHotCommands,
  addCompareCommand,
  addRepairCommand,
  addChaosCommand,
  addBenchCommand,
];

const program = new Command("ringlet")
  .description("A peer-to-peer, Dynamo-style key-value store")
  .version(RELEASE)
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(printableLines(text.replace(/^error:/, "ringlet:"))) });
for (const addCommands of COMMAND_GROUPS) addCommands(program.commandsGroup("Other commands:"));

if (fstatSync(1).isFile()) process.stdout._write = writeWhole;
// A reader that has seen enough, such as `head`, is no failure, and must not bring down a peer or a cluster.
process.stdout.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || reportFailure(error));
process.stderr.on("error", () => {});

void program.parseAsync().catch(reportFailure);

/** A disk that fills takes only part of a write, and Node's own stream drops the rest without an error. */
function writeWhole(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
  let failure: Error | undefined;
  try {
    writeFileSync(1, chunk);
  } catch (error) {
    failure = error as Error;
  }
  done(failure);
}
