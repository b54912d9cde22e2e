import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { invalid, RingletError } from "../base/errors.js";
import { refuseOnSocket } from "../http/replies.js";
import { TLS_HANDSHAKE_RECORD } from "./tls-server.js";

/** A request that has not arrived by then loses its connection, and with it its place. */
export const ARRIVAL_LIMITS = { headersTimeout: 10_000, requestTimeout: 60_000, connectionsCheckingInterval: 2000 };

/** Percent-encoding may triple a key, and a scan's URL may hold three keys and a cursor. */
export const MAX_HEADER_BYTES = 32 * 1024;

const TOO_SLOW = invalid("The request did not arrive in time: 10 s for its headers, 60 s in all");
const TOO_LARGE = new RingletError(
  "too-large",
  "The URL and headers are over the limit of 32 KiB: a key has at most 2,048 bytes",
);
const BAD_TARGET = "Spaces and other special characters in a key must be percent-encoded";

/** For the faults whose cause the parser's own words do not show. */
const ADVICE: Readonly<Record<string, string>> = {
  HPE_INVALID_URL: BAD_TARGET,
  // The parser expects "HTTP/" after the first space.
  HPE_INVALID_CONSTANT: BAD_TARGET,
  HPE_PAUSED_H2_UPGRADE: "This port speaks HTTP/1.1, not HTTP/2",
  HPE_INVALID_EOF_STATE: "The connection closed before the request ended",
};

type ClientError = NodeJS.ErrnoException & { readonly reason?: string; readonly rawPacket?: Buffer };

/** Ends a connection on which Node could not read a request. `latest` is its last response still under way. */
export function answerClientError(error: ClientError, socket: Socket, latest: ServerResponse | undefined): void {
  if (latest && (latest.req.complete || latest.headersSent)) {
    // A refusal now would pass for the answer to that request, which may be a write that goes on to succeed.
    if (latest.req.complete) latest.once("close", () => answerClientError(error, socket, undefined));
    else socket.destroy();
    socket.pause();
  } else if (error.code === "ERR_HTTP_REQUEST_TIMEOUT" && socket.bytesRead > 0) refuseOnSocket(socket, TOO_SLOW, 408);
  else if (error.code?.startsWith("HPE_")) refuseOnSocket(socket, unreadable(error));
  // Browsers and pools connect ahead of need, and would take anything sent here for the answer to their next request.
  else socket.destroy();
}

function unreadable({ code = "", message, reason = message, rawPacket }: ClientError): RingletError {
  if (code === "HPE_HEADER_OVERFLOW") return TOO_LARGE;
  const isTls = code === "HPE_INVALID_METHOD" && rawPacket?.[0] === TLS_HANDSHAKE_RECORD;
  const advice = isTls ? "This port does not speak TLS: use http://" : ADVICE[code];
  return invalid(`The request is not valid HTTP (${reason})${advice ? `. ${advice}` : ""}`);
}
