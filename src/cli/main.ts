import { addChaosCommand } from "./chaos.js";
import { addBenchCommand } from "./commands/bench.js";
import { addChangesCommand } from "./commands/changes.js";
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
import { addVerifyCommand } from "./commands/verify.js";
import { addWatchCommand } from "./commands/watch.js";
import { runProgram } from "./program.js";

/** Each of these only declares its commands. Heavy modules are imported when one runs, so that all start quickly. */
runProgram([
  addPeerCommands,
  addItemCommands,
  addWatchCommand,
  addChangesCommand,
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
  addVerifyCommand,
  addChaosCommand,
  addBenchCommand,
]);
