import * as v from "valibot";
import { DEFAULT_PORT, hostOf, parseAddress, parseAddresses } from "../base/address.js";
import { invalid } from "../base/errors.js";
import { type Log, silentLog } from "../base/log.js";
import { parseInput } from "../base/parse.js";
import { parseDuration, parseSize } from "../base/units.js";
import { checkSecurity, type SecurityOptions } from "./security-options.js";

interface PortOptions extends SecurityOptions {
  /** For both HTTP and WebSockets: 7100 unless given. 0 takes any free port. */
  readonly port?: number | undefined;
  /** The address to listen on: "127.0.0.1" unless given. Beyond loopback it needs secrets and TLS. */
  readonly host?: string | undefined;
  /** How long it goes on serving after it is told to stop and `/v1/ready` fails, such as "5s". For load balancers. */
  readonly drain?: string | undefined;
  /** A pino logger, or anything with its four level methods. Without it, it is silent. */
  readonly log?: Log | undefined;
}

export interface GatewayOptions extends PortOptions {
  /** Peers of the cluster: a list, or one string with commas. */
  readonly join: string | readonly string[];
}

export interface PeerOptions extends PortOptions {
  /** The data directory. It is created if need be, and only one peer may use it at a time. */
  readonly dir: string;
  /** The host:port at which others reach this peer, if not where it listens. */
  readonly advertise?: string | undefined;
  /** Peers of the cluster to join: a list, or one string with commas. Without it, a new directory founds a cluster. */
  readonly join?: string | readonly string[] | undefined;
  /** Peers that may fail together. An item's replicas are kept in different zones where possible. */
  readonly zone?: string | undefined;
  /** Its share of the data, relative to the others: 1 unless given. */
  readonly weight?: number | undefined;
  /** The dead member whose place it takes: an address, an id prefix, or "auto" for the one at this address. */
  readonly replace?: string | undefined;
  /** Room for writes held for absent peers, such as "256MiB". "0B" turns hints off. */
  readonly hintLimit?: string | undefined;
}

const PORT_RULE = "port must be a whole number from 0 to 65535";
const GATEWAY_RULE = 'A gateway needs peers to ask, as in { join: "127.0.0.1:7100" }';
const MAX_DRAIN_MS = 600_000;
const WEIGHT_RULE = "weight must be a number above 0";

const text = (rule: string): v.GenericSchema<string> => v.pipe(v.string(rule), v.nonEmpty(rule));
const isLog = (log: unknown): boolean =>
  Object.keys(silentLog).every((level) => typeof (log as Record<string, unknown> | null)?.[level] === "function");

const path = (name: string): v.GenericSchema<string> => text(`${name} must be the path of a file`);
const parsedBy = (parse: typeof parseSize, name: string): v.GenericSchema<unknown, number> =>
  v.pipe(
    v.unknown(),
    v.transform((amount) => parse(amount, name)),
  );
const addresses = v.pipe(
  v.union([v.string(), v.array(v.string())], "join must be a list of addresses, or one string with commas"),
  v.transform((listed) => parseAddresses(listed)),
);

const portFields = {
  port: v.optional(
    v.pipe(v.number(PORT_RULE), v.integer(PORT_RULE), v.minValue(0, PORT_RULE), v.maxValue(65_535, PORT_RULE)),
    DEFAULT_PORT,
  ),
  host: v.optional(
    v.pipe(
      text('host must be an address such as "127.0.0.1"'),
      v.transform((host) => host.toLowerCase().replace(/^\[(.*)\]$/, "$1")),
    ),
    "127.0.0.1",
  ),
  secretFile: v.optional(path("secretFile")),
  tlsCert: v.optional(path("tlsCert")),
  tlsKey: v.optional(path("tlsKey")),
  tlsCa: v.optional(path("tlsCa")),
  insecureNoTls: v.optional(v.boolean("insecureNoTls must be true or false")),
  drain: v.optional(
    v.pipe(parsedBy(parseDuration, "drain"), v.maxValue(MAX_DRAIN_MS, "drain must be at most 10m")),
    "0s",
  ),
  log: v.optional(v.custom<Log>(isLog, "log must have the methods debug, info, warn and error"), () => silentLog),
};

const peerFields = {
  ...portFields,
  dir: text("dir must be the path of the data directory"),
  advertise: v.optional(v.pipe(text("advertise must be host:port"), v.transform(parseAddress))),
  join: v.optional(addresses, []),
  zone: v.optional(v.string("zone must be a name")),
  weight: v.optional(v.pipe(v.number(WEIGHT_RULE), v.finite(WEIGHT_RULE), v.gtValue(0, WEIGHT_RULE))),
  replace: v.optional(text('replace must be a peer\'s address or id, or "auto"')),
  hintLimit: v.optional(parsedBy(parseSize, "hintLimit")),
};

/** The message for an option that is unknown, or for the required one. */
function refusal(fields: object, ifMissing: string): v.ErrorMessage<v.StrictObjectIssue> {
  return ({ expected, input }) =>
    expected === "never" ? `Unknown option ${JSON.stringify(input)}: use ${Object.keys(fields).join(", ")}` : ifMissing;
}

const peerSchema = v.strictObject(
  peerFields,
  refusal(peerFields, 'A peer needs a data directory, as in { dir: "data" }'),
);
const gatewayFields = { ...portFields, join: addresses };
const gatewaySchema = v.strictObject(gatewayFields, refusal(gatewayFields, GATEWAY_RULE));

export type CheckedOptions = v.InferOutput<typeof peerSchema>;
export type CheckedGatewayOptions = v.InferOutput<typeof gatewaySchema>;

export function checkPeerOptions(options: PeerOptions): CheckedOptions {
  const checked = parseInput(peerSchema, options);
  checkSecurity(checked);
  const { host, advertise, replace, join, tlsCa, tlsCert } = checked;
  if (["0.0.0.0", "::"].includes(advertise ? hostOf(advertise) : host)) {
    throw invalid("Others cannot dial an address of all zeros: give this peer's with --advertise");
  }
  if (tlsCa && !tlsCert) throw invalid("A peer with --tls-ca needs --tls-cert and --tls-key too");
  if (replace !== undefined && join.length === 0) {
    throw invalid("replace needs join: name a live peer of the cluster");
  }
  return checked;
}

export function checkGatewayOptions(options: GatewayOptions): CheckedGatewayOptions {
  const checked = parseInput(gatewaySchema, options);
  checkSecurity(checked);
  if (checked.join.length === 0) throw invalid(GATEWAY_RULE);
  return checked;
}
