import { fstatSync, writeFileSync } from "node:fs";
import { Command } from "commander";
import { RELEASE } from "../base/release.js";
import { reportFailure } from "./failure.js";
import { printableLines } from "./terminal.js";

/** Runs the command that this process was given, which one of `groups` must declare. */
export function runProgram(groups: readonly ((program: Command) => void)[]): void {
  const program = new Command("ringlet")
    .description("A peer-to-peer, Dynamo-style key-value store")
    .version(RELEASE)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(printableLines(text.replace(/^error:/, "ringlet:"))) });
  for (const addCommands of groups) addCommands(program.commandsGroup("Other commands:"));

  if (fstatSync(1).isFile()) process.stdout._write = writeWhole;
  // A reader that has seen enough, such as `head`, is no failure, and must not bring down a peer or a cluster.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || reportFailure(error));
  process.stderr.on("error", () => {});

  void program.parseAsync().catch(reportFailure);
}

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
