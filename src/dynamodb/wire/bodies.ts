import type { ServerResponse } from "node:http";
import { NO_BYTES } from "../../base/bytes.js";
import { nextTurn, systemClock } from "../../base/clock.js";
import { invalid } from "../../base/errors.js";
import { Holdings } from "../../base/holdings.js";
import { formatSize } from "../../base/units.js";
import { readBody } from "../../http/body.js";
import { maxBodyBytes } from "../../http/requests-in-flight.js";
import { validation } from "../errors.js";

/** Of bodies on their way whose signatures are still unchecked. Past this, the oldest loses its connection. */
export const MAX_UNPROVEN_BYTES: number = 128 * 1024 * 1024;
/** Each counts for at least this, so together they take at most a quarter of a port's places for requests. */
export const LEAST_UNPROVEN_BYTES: number = 64 * 1024;

/** Reads the bodies of one port's requests. */
export class Bodies {
  private turn: Promise<void> | undefined = undefined;
  private readonly unproven = new Holdings<ServerResponse>(MAX_UNPROVEN_BYTES, (response) => response.destroy());

  /** Resolves once this turn's input has been parsed, by when most bodies are whole. */
  endOfTurn(): Promise<void> {
    this.turn ??= nextTurn(systemClock).then(() => {
      this.turn = undefined;
    });
    return this.turn;
  }

  /** The body, if all of it is here. Taking it in one piece spares it the stream's listeners and ticks. */
  whole({ req: request }: ServerResponse): Buffer | undefined {
    if (request.destroyed) throw invalid("The connection closed before the body was read");
    return request.complete ? (request.read() ?? NO_BYTES) : undefined;
  }

  /**
   * Anyone can begin a body whose signature is unchecked. Were it given room for its declared length, a few idle
   * connections would shut out every real caller. So it counts for what has arrived, and newcomers push it out.
   */
  arriving(response: ServerResponse, isProven: boolean): Promise<Buffer> {
    const most = maxBodyBytes(response.req);
    let hasBegun = false;
    const body = readBody(response, (length) => {
      if (length > most) throw validation(`The request is over the limit of ${formatSize(most)}: send less at a time`);
      // The first length is the declared one.
      if (!isProven) this.unproven.set(response, LEAST_UNPROVEN_BYTES + (hasBegun ? length : 0));
      hasBegun = true;
    });
    return isProven ? body : body.finally(() => this.unproven.release(response));
  }
}
