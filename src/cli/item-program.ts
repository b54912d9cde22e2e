/** The item commands alone, which the build compiles ahead of time. See bin/precompiled.js. */
import { addItemCommands } from "./commands/items.js";
import { runProgram } from "./program.js";

runProgram([addItemCommands]);
