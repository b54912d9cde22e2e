import * as v from "valibot";
import { DEFAULT_PORT, parseAddress, parseAddresses } from "../base/address.js";
import { RingletError } from "../base/errors.js";
import { type Log, silentLog } from "../base/log.js";
import { parseSize } from "../base/units.js";
import { isLoopback } from "../http/local-only.js";

export interface PeerOptions {
  /** The data directory. It is created if need be, and only one peer may use it at a time. */
  readonly dir: string;
  /** For both HTTP and WebSockets: 7100 unless given. 0 takes any free port. */
  readonly port?: number | undefined;
  /** The loopback address to listen on: "127.0.0.1" unless given. */
  readonly host?: string | undefined;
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
  /** A pino logger, or anything with its four level methods. Without it, the peer is silent. */
  readonly log?: Log | undefined;
}

const PORT_RULE = "port must be a whole number from 0 to 65535";
const WEIGHT_RULE = "weight must be a number above 0";

const text = (rule: string): v.GenericSchema<string> => v.pipe(v.string(rule), v.nonEmpty(rule));
const isLog = (log: unknown): boolean =>
  Object.keys(silentLog).every((level) => typeof (log as Record<string, unknown> | null)?.[level] === "function");

const fields = {
  dir: text("dir must be the path of the data directory"),
  port: v.optional(
    v.pipe(v.number(PORT_RULE), v.integer(PORT_RULE), v.minValue(0, PORT_RULE), v.maxValue(65_535, PORT_RULE)),
    DEFAULT_PORT,
  ),
  host: v.optional(text('host must be an address such as "127.0.0.1"'), "127.0.0.1"),
  advertise: v.optional(v.pipe(text("advertise must be host:port"), v.transform(parseAddress))),
  join: v.optional(
    v.pipe(
      v.union([v.string(), v.array(v.string())], "join must be a list of addresses, or one string with commas"),
      v.transform((addresses) => parseAddresses(addresses)),
    ),
    [],
  ),
  zone: v.optional(v.string("zone must be a name")),
  weight: v.optional(v.pipe(v.number(WEIGHT_RULE), v.finite(WEIGHT_RULE), v.gtValue(0, WEIGHT_RULE))),
  replace: v.optional(text('replace must be a peer\'s address or id, or "auto"')),
  hintLimit: v.optional(
    v.pipe(
      v.unknown(),
      v.transform((size) => parseSize(size, "hintLimit")),
    ),
  ),
  log: v.optional(v.custom<Log>(isLog, "log must have the methods debug, info, warn and error"), () => silentLog),
};

const schema = v.strictObject(fields, ({ expected, input }) =>
  expected === "never"
    ? `Unknown option ${JSON.stringify(input)}: use ${Object.keys(fields).join(", ")}`
    : 'A peer needs a data directory, as in { dir: "data" }',
);

export type CheckedOptions = v.InferOutput<typeof schema>;

export function checkPeerOptions(options: PeerOptions): CheckedOptions {
  const result = v.safeParse(schema, options, { abortEarly: true });
  if (!result.success) throw new RingletError("invalid", result.issues[0].message);
  const host = result.output.host.toLowerCase().replace(/^\[(.*)\]$/, "$1");
  if (!isLoopback(host)) {
    throw new RingletError(
      "invalid",
      `A peer will not listen on ${JSON.stringify(host)}: it has no authentication, so anyone who could reach it ` +
        "could read and change all data. Use a loopback host, such as 127.0.0.1",
    );
  }
  if (result.output.replace !== undefined && result.output.join.length === 0) {
    throw new RingletError("invalid", "replace needs join: name a live peer of the cluster");
  }
  return { ...result.output, host };
}
