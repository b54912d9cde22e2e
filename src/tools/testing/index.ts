export {
  type ClusterOptions,
  type PeerName,
  startCluster,
  type TestCluster,
  type TestConnectOptions,
} from "./cluster.js";
export type { DamageOptions } from "./disk-faults.js";
export type { TestPeer, TestPeerOptions } from "./machine.js";
