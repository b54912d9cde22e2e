/** The commands that read, write and list items. Scripts call them in loops, so they have a small bundle of their own. */
import { addItemCommands } from "./commands/items.js";
import { addListingCommands } from "./commands/listings.js";
import { runProgram } from "./program.js";

runProgram([addItemCommands, addListingCommands]);
