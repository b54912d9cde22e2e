import { parseAddresses } from "../base/address.js";
import { type ErrorCode, messageOf, type RingletError, toRingletError } from "../base/errors.js";
import { launchPeer } from "../server/start-peer.js";
import { EXIT_OTHER } from "./failure.js";
import { openLog } from "./peer-log.js";
import { stopRequested } from "./stop-request.js";

export interface StartFlags {
  readonly dir: string;
  readonly port: number;
  readonly host: string;
  readonly advertise?: string;
  readonly join?: string;
  readonly zone?: string;
  readonly weight?: number;
  readonly replace?: string;
  readonly hintLimit?: string;
  readonly logLevel: string;
}

/** What a peer tells the process that forked it. */
export type PeerNews =
  | { readonly type: "serving"; readonly id: string; readonly address: string }
  | { readonly type: "failed"; readonly code: ErrorCode; readonly message: string };

export async function start(flags: StartFlags): Promise<void> {
  try {
    await serve(flags);
  } catch (error) {
    const { code, message } = toRingletError(error);
    await tellParent({ type: "failed", code, message });
    throw error;
  }
}

async function serve({ join, logLevel, ...options }: StartFlags): Promise<void> {
  const log = openLog(logLevel);
  // After a fault that nobody foresaw, memory cannot be trusted. All that was acknowledged is on disk.
  process.on("uncaughtException", (error) => {
    log.error({ err: error }, `Stopping on an unexpected fault: ${messageOf(error)}`);
    process.exit(EXIT_OTHER);
  });
  const stop = stopRequested();
  const peer = await launchPeer({ ...options, join: parseAddresses(join ?? []), log });
  const { id, address } = peer;
  const serving = async (): Promise<RingletError | undefined> => {
    await peer.serving;
    log.info({ id }, `Serving at ${address}`);
    void tellParent({ type: "serving", id, address });
    return peer.stopped;
  };
  const reason = await Promise.race([serving(), stop]);
  await peer.close();
  if (reason) throw reason;
  log.info({}, "Stopped");
}

function tellParent(news: PeerNews): Promise<unknown> {
  return new Promise((resolve) => (process.send ? process.send(news, resolve) : resolve(undefined)));
}
