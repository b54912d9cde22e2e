import { startGateway } from "../gateway/gateway.js";
import type { GatewayOptions } from "../server/peer-options.js";
import { openLog } from "./peer-log.js";
import { reloadOnHangUp, reloadsOnHangUp } from "./reloading.js";
import { stopRequested } from "./stop-request.js";

export interface GatewayFlags extends Omit<GatewayOptions, "log"> {
  readonly logLevel: string;
}

export async function gateway({ logLevel, ...options }: GatewayFlags): Promise<void> {
  const log = openLog(logLevel);
  const reloads = reloadsOnHangUp(options);
  const stop = stopRequested({ onHangUp: !reloads });
  const starting = startGateway({ ...options, log });
  if (reloads) reloadOnHangUp(starting);
  const running = await starting;
  log.info({}, `Serving at ${running.address}`);
  await stop;
  await running.close();
  log.info({}, "Stopped");
}
