import { DEFAULT_PORT, parseAddresses } from "../base/address.js";
import { systemClock } from "../base/clock.js";
import { invalid } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { systemRandom } from "../base/random.js";
import { parseDuration } from "../base/units.js";
import { type Credentials, WebSocketNetwork } from "../transport/websocket.js";
import { checkCredentials } from "./credentials.js";
import { Database } from "./database.js";
import { checkOptions, timeoutMsOf } from "./options.js";
import { Session, type SessionOptions } from "./session/session.js";
import type { Timed } from "./typing.js";

export interface ConnectOptions extends Credentials {
  /** `false` uses only the given addresses, which then forward. The default goes straight to each key's owners. */
  readonly direct?: boolean | undefined;
  /** How long a request may take in all. The default is "10s". */
  readonly timeout?: string | undefined;
  /** How long a request is retried while peers refuse it. The default is "2s": longer rides out longer outages. */
  readonly retryFor?: string | undefined;
  /** A pino logger, or anything with its four level methods. It hears of lost peers and of retries. */
  readonly log?: Log | undefined;
}

type Peers = string | readonly string[];
type Tuning = Omit<ConnectOptions, keyof Credentials>;
type World = Pick<SessionOptions, "clock" | "random" | "network" | "mayBeBrief">;

const SESSION_OPTIONS = ["direct", "timeout", "retryFor", "log"] as const;

/** Rejects if none of the peers answers. */
export async function connect<D extends string = string>(
  peers: Peers = `127.0.0.1:${DEFAULT_PORT}`,
  options: Timed<ConnectOptions, D> = {},
): Promise<Database> {
  checkOptions(options, [...SESSION_OPTIONS, "token", "tls"]);
  const { token, tls, ...rest } = options;
  const network = new WebSocketNetwork(checkCredentials({ token, tls }));
  return connectOver({ clock: systemClock, random: systemRandom, network }, peers, rest);
}

/** `connect`, on any clock and network. */
export async function connectOver(world: World, peers: Peers, options: Tuning): Promise<Database> {
  return new Database(await openSession(world, peers, options));
}

export async function openSession(world: World, peers: Peers, options: Tuning): Promise<Session> {
  checkOptions(options, SESSION_OPTIONS);
  const { direct = true, timeout = "10s", retryFor = "2s", log } = options;
  const seeds = parseAddresses(peers);
  if (seeds.length === 0) throw invalid("connect needs the address of at least one peer");
  const timeoutMs = timeoutMsOf(timeout);
  return Session.open({ ...world, seeds, direct, log, timeoutMs, retryMs: parseDuration(retryFor) });
}
