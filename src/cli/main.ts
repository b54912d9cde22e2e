import { Command } from "commander";
import { RELEASE } from "../peer/release.js";
import { addInspectionCommands } from "./commands/inspection.js";
import { addItemCommands } from "./commands/items.js";
import { addPeerCommands } from "./commands/peers.js";
import { addTableCommands } from "./commands/tables.js";
import { reportFailure } from "./failure.js";
import { printableLines } from "./terminal.js";

/** Each of these only declares its commands. Their work is imported when one runs, so that all start quickly. */
const COMMAND_GROUPS = [addPeerCommands, addItemCommands, addTableCommands, addInspectionCommands];

const program = new Command("ringlet")
  .description("A peer-to-peer, Dynamo-style key-value store")
  .version(RELEASE)
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(printableLines(text.replace(/^error:/, "ringlet:"))) });
for (const addCommands of COMMAND_GROUPS) addCommands(program);

// A reader that has seen enough, such as `head`, is no failure, and must not bring down a peer or a cluster.
process.stdout.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || reportFailure(error));
process.stderr.on("error", () => {});

program.parseAsync().catch(reportFailure);
