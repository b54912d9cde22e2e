import { type Command, Option } from "commander";
import { formatSize } from "../../base/units.js";
import { describeLost, isDamaged, type PeerVerification, type Verification } from "../../protocol/damage.js";
import { withCluster } from "../connection.js";
import { EXIT_DAMAGED, EXIT_OTHER } from "../failure.js";
import { type ClusterFlags, clusterCommand, notEmpty } from "../flags.js";
import { bar, withProgress } from "../progress.js";
import { byAddress, counted, print, printJson } from "../terminal.js";

const EXIT_CODES = { sound: 0, damaged: EXIT_DAMAGED, incomplete: EXIT_OTHER };

export function addVerifyCommand(program: Command): void {
  clusterCommand(program.commandsGroup("Operate:"), "verify", "read every block, and name the files that are damaged")
    .addOption(new Option("--dir <path>", "check this stopped peer instead, and change nothing").argParser(notEmpty))
    .action(verify);
}

async function verify(flags: ClusterFlags & { dir?: string }): Promise<void> {
  const { dir } = flags;
  const found = await withProgress(async (show) => {
    const onProgress = ({ bytes, totalBytes }: Pick<Verification, "bytes" | "totalBytes">): void =>
      show(`${bar(bytes, totalBytes)}  read ${formatSize(bytes)} of ${formatSize(totalBytes)}`);
    if (dir === undefined) return withCluster(flags, (db) => db.verify({ onProgress }));
    return (await import("../../peer/verify-directory.js")).verifyDirectory(dir, onProgress);
  });
  process.exitCode = EXIT_CODES[found.result];
  if (flags.json) return printJson(found);
  const peers = byAddress(found.peers.map((part) => ({ ...part, address: part.peer })));
  for (const part of peers) print(...linesOf(part, dir !== undefined));
  if (found.peers.some(isDamaged)) print("", "A disk that has damaged a file may be failing: check it.");
}

function linesOf(part: PeerVerification, isStopped: boolean): string[] {
  const { peer, bytes, files, fileCount, lost, problem } = part;
  const read = `read ${formatSize(bytes)}`;
  if (!isDamaged(part)) return [problem ? `${peer} was not checked. ${problem}` : `${peer} is sound: ${read}`];
  const details = [
    ...files.map((file) => `${file.path} ${file.problem}`),
    fileCount > files.length && `and ${counted(fileCount - files.length, "more file")}`,
    lost.some(({ table }) => table !== undefined || !part.noVote) && `Lost on this peer: ${describeLost(lost)}`,
    problem && `The check did not finish. ${problem}`,
    outlookOf(part, isStopped),
  ];
  return [`${peer} is DAMAGED: ${read}`, ...details.flatMap((line) => (line ? `  ${line}` : []))];
}

function outlookOf({ lost, noVote }: PeerVerification, isStopped: boolean): string {
  const it = isStopped ? "Once it is started, it" : "It";
  const follow = '"ringlet status" shows how that goes, and what to do if too few of them have a copy';
  if (noVote) return `${it} casts no vote (${noVote}) until it has been rebuilt from the other peers. ${follow}`;
  if (lost.length > 0) return `${it} refuses those keys until it has copied them from the other replicas. ${follow}`;
  return `No item is lost. ${it} writes these files again by itself`;
}
