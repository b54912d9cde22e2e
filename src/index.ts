export type { Log } from "./base/log.js";
export * from "./client/index.js";
export type { PeerOptions } from "./server/peer-options.js";
export { type RunningPeer, startPeer } from "./server/start-peer.js";
