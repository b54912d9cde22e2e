import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** What `node:http` leaves on a socket. Through these it keeps the parser, the request and the response. */
const HTTP_LISTENER = /^(bound )?(socketOn(Data|End|Close|Drain|Error|Timeout)|onSocket(Resume|Pause))$/;

interface HttpCommon {
  freeParser?(parser: unknown, request: unknown, socket: Socket): void;
}

/** A listener that any number of sockets can share, where a closure for each would add up. */
export function ofSocket(listener: (socket: Socket) => void): (this: Socket) => void {
  return function () {
    listener(this);
  };
}

export const destroySocket: (this: Socket) => void = ofSocket((socket) => socket.destroy());

/**
 * Takes a connection out of `node:http`, once the response's head is written, as an upgrade does. That frees four fifths of
 * its memory. The response counts as closed, and what the client sends is dropped. Errors are the caller's to hear.
 *
 * Node has no public way to free a parser. If a release takes this one away, the parser stays until the socket closes.
 */
export function detach(response: ServerResponse, socket: Socket & { parser?: unknown }): void {
  const common = process.getBuiltinModule("_http_common") as HttpCommon | undefined;
  response.detachSocket(socket);
  if (common?.freeParser) {
    for (const event of socket.eventNames()) {
      for (const listener of socket.listeners(event) as (() => void)[]) {
        if (HTTP_LISTENER.test(listener.name)) socket.off(event, listener);
      }
    }
    common.freeParser(socket.parser, response.req, socket);
  }
  socket.allowHalfOpen = false;
  socket.resume();
  response.emit("close");
}
