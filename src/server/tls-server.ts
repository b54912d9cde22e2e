import type { Server, ServerOptions } from "node:http";
import { createServer } from "node:https";
import type { Socket } from "node:net";
import { RingletError } from "../base/errors.js";
import { refuseOnSocket } from "../http/replies.js";
import type { KeyPair } from "./certificates.js";

export const TLS_HANDSHAKE_RECORD = 0x16;
const HANDSHAKE_TIMEOUT_MS = 10_000;
const PLAIN_TEXT = new RingletError(
  "unauthorized",
  "This port speaks only TLS: use https://, --tls-ca or { tls: { ca } }",
);

/** An HTTPS server that tells a caller without TLS what is wrong, where Node's would hang up. */
export function createTlsServer(options: ServerOptions, certificate: KeyPair): Server {
  const server = createServer({ ...options, ...certificate, handshakeTimeout: HANDSHAKE_TIMEOUT_MS });
  const [beginTls] = server.listeners("connection") as [(socket: Socket) => void];
  return server.off("connection", beginTls).on("connection", (socket: Socket) => {
    const silence = setTimeout(() => socket.destroy(), HANDSHAKE_TIMEOUT_MS).unref();
    socket.once("data", (first: Buffer) => {
      clearTimeout(silence);
      if (first[0] !== TLS_HANDSHAKE_RECORD) refuseOnSocket(socket, PLAIN_TEXT);
      else {
        socket.pause().unshift(first);
        beginTls.call(server, socket);
      }
    });
  });
}
