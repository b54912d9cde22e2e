export * from "./client/index.js";
export { type RunningGateway, startGateway } from "./gateway/gateway.js";
export type { GatewayOptions, PeerOptions } from "./server/peer-options.js";
export { type RunningPeer, startPeer } from "./server/start-peer.js";
