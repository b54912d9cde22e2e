#!/usr/bin/env node
// CommonJS, because starting Node's loader of ES modules is a good part of a short command's time.
const ITEM_COMMANDS = ["get", "put", "delete", "increment", "query", "scan", "find"];

if (ITEM_COMMANDS.includes(process.argv[2])) require("../dist/cli/item-program.cjs");
else import("../dist/cli/main.js");
