import type { Command, Option } from "commander";
import { DEFAULT_PORT } from "../../base/address.js";
import { createSecretFile, credentialsOf } from "../credentials.js";
import {
  type ClusterFlags,
  clusterCommand,
  fromEnvironment,
  NO_TLS,
  notEmpty,
  positiveNumber,
  TLS_CA,
  textFromEnvironment,
  wholeNumber,
} from "../flags.js";
import type { GatewayFlags } from "../gateway.js";
import type { StartFlags } from "../start.js";
import { print, printJson } from "../terminal.js";
import type { UpFlags } from "../up/up.js";

const MAX_PORT = 65_535;
const MAX_LOCAL_PEERS = 64;

const join = (): Option => textFromEnvironment("--join <addresses>", "peers of the cluster, with commas");
const LISTENING = [
  fromEnvironment("--port <port>", "0 takes any free port").argParser(wholeNumber(0, MAX_PORT)).default(DEFAULT_PORT),
  textFromEnvironment("--host <host>", "the address to listen on").default("127.0.0.1"),
  textFromEnvironment("--secret-file <file>", 'from "ringlet secrets"; needed beyond loopback'),
  textFromEnvironment("--tls-cert <file>", "its PEM certificate; needed beyond loopback"),
  textFromEnvironment("--tls-key <file>", "the certificate's key"),
  TLS_CA,
  NO_TLS,
  fromEnvironment("--drain <duration>", "go on serving this long after a signal to stop, while not ready"),
  fromEnvironment("--log-level <level>", "how much to log")
    .choices(["debug", "info", "warn", "error", "silent"])
    .default("info"),
];

export function addPeerCommands(program: Command): void {
  program.commandsGroup("Run peers:");
  program
    .command("up")
    .description("run a local cluster, one process a peer")
    .option("--peers <count>", "how many (default: 3, or as many as before)", wholeNumber(1, MAX_LOCAL_PEERS))
    .option("--port <port>", `the first peer's port (default: ${DEFAULT_PORT}, or as before)`, wholeNumber(1, MAX_PORT))
    .option("--dir <folder>", "where the peers keep their data", notEmpty, ".ringlet")
    .action(async (flags: UpFlags) => (await import("../up/up.js")).up(flags));

  const start = program
    .command("start")
    .description("run one peer")
    .action(async (flags: StartFlags) => (await import("../start.js")).start(flags));
  for (const option of [
    textFromEnvironment("--dir <folder>", "the data directory").makeOptionMandatory(),
    textFromEnvironment("--advertise <address>", "where others reach this peer, if not there"),
    join(),
    fromEnvironment("--zone <name>", "copies of an item are kept in different zones"),
    fromEnvironment("--weight <number>", "its share of the data, where others have 1").argParser(positiveNumber),
    textFromEnvironment("--replace <peer>", 'take over from a dead member; "auto" is the one at this address'),
    fromEnvironment("--hint-limit <size>", "the most to keep for peers that are down, such as 1GiB"),
    ...LISTENING,
  ]) {
    start.addOption(option);
  }

  clusterCommand(program, "init", "found a cluster, once all its peers have started with the same --join").action(
    found,
  );

  const gateway = program
    .command("gateway")
    .description("run a routing tier that stores nothing")
    .addOption(join().makeOptionMandatory())
    .action(async (flags: GatewayFlags) => (await import("../gateway.js")).gateway(flags));
  for (const option of LISTENING) gateway.addOption(option);

  program
    .command("secrets")
    .description("make a file of new peer, admin and client secrets")
    .argument("<file>", 'where to write it; "-" is standard output', notEmpty)
    .action(createSecretFile);
}

async function found(flags: ClusterFlags): Promise<void> {
  const founded = await (await import("../init.js")).init(flags.peer, credentialsOf(flags));
  if (flags.json) printJson(founded);
  else print(`Founded cluster ${founded.cluster} at ${founded.founder}. The other peers are joining it.`);
}
