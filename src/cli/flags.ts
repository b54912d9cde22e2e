import { type Command, InvalidArgumentError, Option } from "commander";
import { DEFAULT_PORT } from "../base/address.js";
import { invalid } from "../base/errors.js";
import { reportFailuresAsJson } from "./failure.js";

export interface ClusterFlags {
  readonly peer: string;
  readonly json?: true;
  readonly tokenFile?: string;
  readonly tlsCa?: string;
  readonly insecureNoTls?: true;
}

const PEER = fromEnvironment("--peer <addresses>", "peers to ask, with commas").default(`127.0.0.1:${DEFAULT_PORT}`);
export const TLS_CA = textFromEnvironment("--tls-ca <file>", "the authority that signed the peers' certificates");
export const NO_TLS = new Option("--insecure-no-tls", "let tokens and data cross a private network unencrypted");
// Commander takes any value for yes, even "false".
if (/^(true|1)$/i.test(process.env.RINGLET_INSECURE_NO_TLS ?? "")) NO_TLS.env("RINGLET_INSECURE_NO_TLS");
export const TABLE = new Option("--table <name>", "the table").default("default");
export const SORT = new Option("--sort <value>", "the sort key, if the table has one");
export const YES = new Option("--yes", "do not ask for confirmation");
export const NO_WAIT = new Option("--no-wait", "return once the order is agreed, and do not follow the moves");

export const replicaCount = wholeNumber(1, 255);

/** Declares a command that talks to a running cluster. */
export function clusterCommand(parent: Command, usage: string, description: string, peer = PEER): Command {
  return parent
    .command(usage)
    .description(description)
    .addOption(peer)
    .addOption(textFromEnvironment("--token-file <file>", "holds the token, unless RINGLET_TOKEN does"))
    .addOption(TLS_CA)
    .addOption(NO_TLS)
    .addOption(new Option("--token <token>").hideHelp())
    .on("option:token", refuseToken)
    .option("--json", "print JSON, one object a line")
    .on("option:json", reportFailuresAsJson);
}

/** Left unknown, the option would be quoted in the error, token and all. */
function refuseToken(): never {
  throw invalid("Other users can see a program's arguments: use RINGLET_TOKEN or --token-file");
}

/** The flags that are the command's own. */
export function withoutClusterFlags<Flags extends ClusterFlags>(flags: Flags): Omit<Flags, keyof ClusterFlags> {
  const { peer: _peer, json: _json, tokenFile: _file, tlsCa: _ca, insecureNoTls: _noTls, ...own } = flags;
  return own;
}

/** An option that its RINGLET_* variable sets too. */
export function fromEnvironment(flags: string, description: string): Option {
  const option = new Option(flags, description);
  const variable = `RINGLET_${option.name().toUpperCase().replaceAll("-", "_")}`;
  // Kubernetes sets RINGLET_PORT to tcp://… in every pod beside a Service named ringlet.
  return process.env[variable]?.startsWith("tcp://") ? option : option.env(variable);
}

export function textFromEnvironment(flags: string, description: string): Option {
  return fromEnvironment(flags, description).argParser(notEmpty);
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

export function listOf<Name extends string>(names: readonly Name[]): (text: string) => Name[] {
  return (text) => {
    const given = text.split(",").map((name) => name.trim().toLowerCase());
    if (given.every((name) => names.includes(name as Name))) return names.filter((name) => given.includes(name));
    throw new InvalidArgumentError(`Choose from ${names.join(", ")}, with commas.`);
  };
}

export function integer(text: string): number {
  if (/^[+-]?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number.");
}

export function positiveNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("It must be a number above zero, such as 2 or 0.5.");
}

/** An unset shell variable gives an empty argument, which must not pass for the current folder or for no condition. */
export function notEmpty(text: string): string {
  if (text !== "") return text;
  throw new InvalidArgumentError("It must not be empty.");
}
