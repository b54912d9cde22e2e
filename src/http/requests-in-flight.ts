import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { RingletError } from "../base/errors.js";
import { Holdings } from "../base/holdings.js";

const MIB = 1024 * 1024;
/** Past these, a request is refused before its body is read. */
const MAX_REQUESTS = 8192;
const MAX_BODY_BYTES = 128 * MIB;
const MAX_PIPELINED = 256;
/** Bodies this small are bounded by their count, so uploads that dawdle cannot shut them out. */
const SMALL_BYTES = 8 * 1024;
/** What a body of undeclared length is taken for. */
const CHUNKED_BYTES = MIB;
/** Past this, the response that has gone longest unread loses its connection. */
const MAX_UNREAD_BYTES = 256 * MIB;

const BUSY = new RingletError("overloaded", "This port has too many requests under way: try again after a pause");

/** Given `reserve`, the body has no room yet. It takes some, or throws. */
type Serve = (request: IncomingMessage, response: ServerResponse, reserve?: () => void) => Promise<void> | undefined;

/** Of any route that the request may be for. */
export function maxBodyBytes({ headers }: IncomingMessage): number {
  // DynamoDB's batches are larger than Ringlet's own. Its clients declare their length, so they are counted in full.
  return (headers["x-amz-target"] && headers["content-length"] ? 16 : 4) * MIB;
}

/** Bounds what HTTP requests make a port hold. */
export class RequestsInFlight {
  private requests = 0;
  private bodyBytes = 0;
  private readonly pipelined = new Map<Socket, number>();
  private readonly unread = new Holdings<ServerResponse>(MAX_UNREAD_BYTES, (response) => response.destroy());

  /**
   * `serve` answers its own failures, and resolves once the response is written. A request that `isSigned` proves its
   * caller late, perhaps only with its body, and gets room no sooner.
   */
  constructor(
    private readonly serve: Serve,
    private readonly isProbe: (request: IncomingMessage) => boolean,
    private readonly refuse: (response: ServerResponse, error: RingletError) => void,
    private readonly isSigned: (request: IncomingMessage) => boolean,
  ) {}

  take(request: IncomingMessage, response: ServerResponse): void {
    if (!response.socket) {
      this.awaitTurn(request, response);
      return;
    }
    const { "content-length": length = 0, "transfer-encoding": encoding } = request.headers;
    const declared = encoding ? CHUNKED_BYTES : Number(length);
    // One that is over the route's limit is about to be refused unread.
    const wanted = declared > SMALL_BYTES ? Math.min(declared, maxBodyBytes(request)) : 0;
    let bytes = wanted > 0 && this.isSigned(request) ? 0 : wanted;
    if ((this.requests >= MAX_REQUESTS || this.bodyBytes + bytes > MAX_BODY_BYTES) && !this.isProbe(request)) {
      this.refuse(response, BUSY);
      return;
    }
    this.requests++;
    this.bodyBytes += bytes;
    // Held until the work ends, and not the connection: a caller that hangs up leaves its request running.
    const end = (): void => {
      this.requests--;
      this.bodyBytes -= bytes;
      if (response.destroyed || response.writableLength <= SMALL_BYTES) return;
      response.once("close", () => this.unread.release(response));
      this.unread.set(response, response.writableLength);
    };
    let reserve: (() => void) | undefined;
    if (bytes < wanted) {
      reserve = () => {
        if (this.bodyBytes + wanted > MAX_BODY_BYTES) throw BUSY;
        bytes = wanted;
        this.bodyBytes += bytes;
      };
    }
    const served = this.serve(request, response, reserve);
    if (served) void served.then(end);
    else end();
  }

  /**
   * Node would run all of a connection's pipelined requests at once and keep their responses. Each waits here until the
   * one before it has been written out, so a caller that does not read has one response waiting.
   */
  private awaitTurn(request: IncomingMessage, response: ServerResponse): void {
    const { socket } = request;
    const waiting = this.pipelined.get(socket);
    if ((waiting ?? 0) >= MAX_PIPELINED || this.requests >= MAX_REQUESTS) {
      // Node stops reading a connection on which such refusals pile up.
      this.refuse(response, BUSY);
      return;
    }
    const count = (change: number): void => {
      this.requests += change;
      this.pipelined.set(socket, (this.pipelined.get(socket) ?? 0) + change);
    };
    if (waiting === undefined) {
      socket.once("close", () => {
        count(-(this.pipelined.get(socket) ?? 0));
        this.pipelined.delete(socket);
      });
    }
    count(1);
    response.once("socket", () => {
      if (!this.pipelined.has(socket)) return;
      count(-1);
      // Node has yet to finish handing the socket over.
      process.nextTick(() => response.socket && this.take(request, response));
    });
  }
}
