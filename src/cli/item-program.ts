/** The commands that read, write and list items, which the build compiles ahead of time. See bin/precompiled.js. */
import { addItemCommands } from "./commands/items.js";
import { addListingCommands } from "./commands/listings.js";
import { runProgram } from "./program.js";

runProgram([addItemCommands, addListingCommands]);
