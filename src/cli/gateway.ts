import { startGateway } from "../gateway/gateway.js";
import type { GatewayOptions } from "../server/peer-options.js";
import { openLog } from "./peer-log.js";
import { stopRequested } from "./stop-request.js";

export interface GatewayFlags extends Omit<GatewayOptions, "log"> {
  readonly logLevel: string;
}

export async function gateway({ logLevel, ...options }: GatewayFlags): Promise<void> {
  const log = openLog(logLevel);
  const stop = stopRequested();
  const running = await startGateway({ ...options, log });
  log.info({}, `Serving at ${running.address}`);
  await stop;
  await running.close();
  log.info({}, "Stopped");
}
