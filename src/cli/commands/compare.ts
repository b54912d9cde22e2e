import type { Command } from "commander";
import { reportFailuresAsJson } from "../failure.js";
import { openToRead } from "../files.js";
import { notEmpty, wholeNumber } from "../flags.js";
import { counted, percent, print, printJson, printTable } from "../terminal.js";

const GENERATED_KEYS = 100_000;

interface CompareFlags {
  readonly peers: number;
  readonly counts: boolean;
  readonly json?: true;
}

export function addCompareCommand(program: Command): void {
  program
    .commandsGroup("Look inside:")
    .command("compare")
    .description("compare ways of placing keys on peers; needs no cluster")
    .argument("[keys-file]", 'one key a line, with an optional request count; "-" is standard input', notEmpty)
    .option("--peers <count>", "how many peers to place them on", wholeNumber(1, 200), 5)
    .option("--no-counts", "take each whole line as a key, even if it ends in a number")
    .option("--json", "print JSON, one object a line")
    .on("option:json", reportFailuresAsJson)
    .action(showComparison);
}

async function showComparison(path: string | undefined, flags: CompareFlags): Promise<void> {
  const { compare, SCAN_FRACTION } = await import("../../tools/compare/comparison.js");
  const { generatedKeys, readKeys } = await import("../../tools/compare/keys-file.js");
  const input = path === "-" ? process.stdin : path && (await openToRead(path)).createReadStream();
  const { requests, countedLines } = input ? await readKeys(input, flags) : generatedKeys(GENERATED_KEYS);
  const { peers } = flags;
  const rows = compare(requests, peers);
  if (flags.json) return printJson(...rows.map((row) => ({ ...row, keys: requests.size, peers })));
  const times = (ratio: number): string => `${ratio.toFixed(2)}x`;
  print(`${counted(requests.size, path ? "key" : "generated key")} on ${counted(peers, "peer")}, one copy of each`);
  if (countedLines > 0)
    print(`${counted(countedLines, "line")} had a request count. If those belong to the keys, give --no-counts.`);
  print("");
  printTable([
    ["STRATEGY", "KEY SKEW", "REQUEST SKEW", "MOVED", "SKEW AFTER", "LOOKUP", "RANGE SCAN"],
    ...rows.map(({ strategy, keySkew, requestSkew, moved, keySkewAfter, lookupPeers, scanPeers }) => [
      ...[strategy, times(keySkew), times(requestSkew), percent(moved), times(keySkewAfter)],
      ...[lookupPeers, scanPeers].map((asked) => Number(asked.toFixed(2))),
    ]),
  ]);
  print(
    "",
    "Skew is the fullest or busiest peer over the mean.",
    `MOVED and SKEW AFTER are of keys when one peer is added. Its fair share is ${percent(1 / (peers + 1))}.`,
    `LOOKUP and RANGE SCAN are the peers asked for one key, and for ${SCAN_FRACTION * 100}% of the keys in order.`,
  );
}
