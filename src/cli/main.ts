import { Command } from "commander";
import { RELEASE } from "../peer/release.js";
import { addChaosCommand } from "./chaos.js";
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
];

const LINGER_MS = 100;

const program = new Command("ringlet")
  .description("A peer-to-peer, Dynamo-style key-value store")
  .version(RELEASE)
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(printableLines(text.replace(/^error:/, "ringlet:"))) });
for (const addCommands of COMMAND_GROUPS) addCommands(program.commandsGroup("Other commands:"));

// A reader that has seen enough, such as `head`, is no failure, and must not bring down a peer or a cluster.
process.stdout.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || reportFailure(error));
process.stderr.on("error", () => {});

void program
  .parseAsync()
  .catch(reportFailure)
  // A connection that is slow to close must not hold up a script. The empty write waits for all output to be taken.
  .then(() => setTimeout(() => process.stdout.write("", () => process.exit()), LINGER_MS).unref());
