import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { systemClock } from "../../../src/base/clock.js";
import { startGateway } from "../../../src/index.js";
import { Handlers } from "../../../src/transport/handlers.js";
import { dialLink } from "../../../src/transport/handshake.js";
import { WebSocketNetwork } from "../../../src/transport/websocket.js";
import { sandbox } from "../peers.js";

export const newSecret = () => randomBytes(32).toString("hex");

/** Collects messages, each after its level. */
export function recordingLog() {
  const lines = [];
  const at = (level) => (_, message) => void lines.push(`${level} ${message}`);
  return { lines, log: { debug() {}, info: at("info"), warn: at("warn"), error: at("error") } };
}

/** A link on which a test can make any call, as a client written by hand could. */
export function bareLink(network, address, channel = "client") {
  const endpoint = {
    clock: systemClock,
    handlers: new Handlers(),
    identity: () => ({}),
    epoch: () => 0,
    sawEpoch() {},
  };
  return dialLink(endpoint, network, { address, channel });
}

/** A peer and a gateway whose secret file has a token for each name, given as its role and limits. */
export async function securedBy(grants) {
  const box = sandbox();
  const secretFile = box.newDir();
  const secrets = {};
  const write = (given) => {
    const lines = Object.entries({ peers: "peer", root: "admin", full: "client", ...given }).map(([name, grant]) => {
      secrets[name] ??= newSecret();
      return `${grant.replace(/^\w+/, `$& ${secrets[name]} name=${name}`)}\n`;
    });
    // In reverse, so that a gateway must pass over the narrow tokens to find one to send.
    writeFileSync(secretFile, lines.toReversed().join(""));
  };
  write(grants);
  const [peerLog, gatewayLog] = [recordingLog(), recordingLog()];
  const peer = await box.start({ secretFile, log: peerLog.log });
  const gateway = box.keep(await startGateway({ port: 0, join: peer.address, secretFile, log: gatewayLog.log }));
  const linkAs = (name, address) => bareLink(box.keep(new WebSocketNetwork({ token: secrets[name] })), address);
  return {
    ...box,
    secrets,
    secretFile,
    write,
    peer,
    gateway,
    linkAs,
    bearer: (name) => ({ authorization: `Bearer ${secrets[name]}` }),
    ports: [
      ["a peer", { ...peer, lines: peerLog.lines }],
      ["a gateway", { ...gateway, lines: gatewayLog.lines }],
    ],
  };
}
