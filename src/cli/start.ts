import { invalid, messageOf, toRingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { checkPeerOptions, type PeerOptions } from "../server/peer-options.js";
import { launchPeer, type PeerNews } from "../server/start-peer.js";
import { EXIT_OTHER } from "./failure.js";
import { tuneGarbageCollection } from "./garbage-collection.js";
import { openLog } from "./peer-log.js";
import { reloadOnHangUp, reloadsOnHangUp } from "./reloading.js";
import { stopRequested } from "./stop-request.js";

export interface StartFlags extends Omit<PeerOptions, "log"> {
  readonly logLevel: string;
}

export async function start({ logLevel, ...options }: StartFlags): Promise<void> {
  checkPeerOptions(options);
  const log = openLog(logLevel);
  // After a fault that nobody foresaw, memory cannot be trusted. All that was acknowledged is on disk.
  process.on("uncaughtException", (error) => {
    log.error({ err: error }, `Stopping on an unexpected fault: ${messageOf(error)}`);
    process.exit(EXIT_OTHER);
  });
  try {
    await serve(options, log);
  } catch (error) {
    const { code, message } = toRingletError(error);
    await tellParent({ type: "ended", code, message });
    // No later start of this directory can succeed, so it exits as a refusal, which a service manager does not repeat.
    if (code === "removed") throw invalid(message);
    // The options were sound and another try may succeed, so whatever its code, this must not exit as wrong usage.
    throw new Error(message);
  }
}

async function serve(options: PeerOptions, log: Log): Promise<void> {
  const stopping = new AbortController();
  const reloads = reloadsOnHangUp(options);
  const stop = stopRequested({ onHangUp: !reloads }).then(() => stopping.abort());
  const onProgress = (message: string): void => void tellParent({ type: "progress", message });
  const launching = launchPeer({ ...options, log }, { onProgress, signal: stopping.signal });
  if (reloads) reloadOnHangUp(launching);
  const peer = await launching.catch((error: unknown) => {
    if (!stopping.signal.aborted) throw error;
  });
  if (!peer) return log.info({}, "Stopped");
  const serveToTheEnd = async (): Promise<"left"> => {
    await peer.serving;
    const { id, address } = peer;
    tuneGarbageCollection();
    log.info({ id }, `Serving at ${address}`);
    void tellParent({ type: "serving", id, address });
    const reason = await peer.stopped;
    if (reason) throw reason;
    return "left";
  };
  const end = await Promise.race([serveToTheEnd(), stop]).finally(() => peer.close());
  if (end === "left") await tellParent({ type: "ended", code: "removed", message: "It left the cluster" });
  log.info({}, "Stopped");
}

function tellParent(news: PeerNews): Promise<unknown> {
  return new Promise((resolve) => (process.send ? process.send(news, resolve) : resolve(undefined)));
}
