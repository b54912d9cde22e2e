import { type Command, Option } from "commander";
import { DISTRIBUTIONS } from "../../tools/bench/distributions.js";
import { WORKLOADS, type WorkloadName } from "../../tools/bench/workloads.js";
import type { BenchFlags } from "../bench.js";
import { clusterCommand, listOf, notEmpty, wholeNumber } from "../flags.js";

const MOST_PEERS = 16;
const MOST_ITEMS = 100_000_000;
const MOST_CALLERS = 10_000;
const HIGHEST_RATE = 10_000_000;

export function addBenchCommand(program: Command): void {
  const names = Object.keys(WORKLOADS) as WorkloadName[];
  // With no default and no RINGLET_PEER: a variable left over from other work must not put a real cluster under load.
  const peer = new Option("--peer <addresses>", "load this cluster, in a scratch table (default: a temporary cluster)");
  const peers = new Option("--peers <count>", "of the temporary cluster").argParser(wholeNumber(1, MOST_PEERS));
  clusterCommand(program.commandsGroup("Test it:"), "bench", "measure throughput and latency", peer.argParser(notEmpty))
    .addOption(peers.default(3).conflicts("peer"))
    .option("--workloads <list>", "some of put, get and YCSB's a, b, c, d, e, f (default: all)", listOf(names))
    .addOption(new Option("--distribution <name>", "of keys (default: each workload's own)").choices(DISTRIBUTIONS))
    .option("--items <count>", "loaded first (default: 100000, or as many as make 100MiB)", wholeNumber(1, MOST_ITEMS))
    .option("--value-size <size>", "of each item", "100B")
    .option(
      "--callers <count>",
      "requests under way at once (default: 64, or up to 1024 with --rate)",
      wholeNumber(1, MOST_CALLERS),
    )
    .option("--duration <time>", "of each workload", "2s")
    .option(
      "--rate <count>",
      "requests a second, timed from when each is due (default: flat out)",
      wholeNumber(1, HIGHEST_RATE),
    )
    .option("--strong", "use a strong table")
    .action(async (flags: BenchFlags) => (await import("../bench.js")).bench(flags));
}
