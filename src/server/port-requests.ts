import { EventEmitter, once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { hasCode, RingletError, toRingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { counter, type Metric } from "../base/metric.js";
import type { Database } from "../client/database.js";
import { DynamoService, isForDynamoDb } from "../dynamodb/service.js";
import type { Local } from "../http/endpoint.js";
import { NOT_SERVING, sendError } from "../http/replies.js";
import { RequestsInFlight } from "../http/requests-in-flight.js";
import { route } from "../http/routes.js";
import type { Bearer } from "./access/bearers.js";
import type { PortAccess } from "./access/port-access.js";
import { admit, challengeTo, guardAgainstPages, isProbe, NotSignedIn } from "./admission.js";
import type { Security } from "./security.js";

/** Admits a port's HTTP requests, and has each answered with its token's rights, by a route or as DynamoDB. */
export class PortRequests {
  /** Answers every request where there are no secrets. While it is absent, the port does not serve. */
  database: Database | undefined = undefined;
  /** False once the port is about to close: a connection that is kept would be reset under whichever request came then. */
  keepsConnections = true;
  readonly inFlight = new RequestsInFlight(this.onRequest.bind(this), isProbe, this.refuse.bind(this), isForDynamoDb);
  /** By status. These are present from the start, or a rate would miss the first of each. */
  private readonly responses = new Map([200, 401, 429, 503, 504].map((status) => [status, 0]));
  private unanswered = 0;
  private readonly events = new EventEmitter<{ allAnswered: [] }>();
  private readonly dynamo: DynamoService;

  constructor(
    private readonly security: Security,
    private readonly access: PortAccess,
    private readonly local: Local,
    private readonly log: Log,
  ) {
    const { secrets } = security;
    this.dynamo = new DynamoService({
      log,
      tokensOf: secrets && ((accessKeyId) => security.secrets?.tokensOf(accessKeyId) ?? []),
      onBadSignature: (request, error) => this.access.logRefusal(request, error),
      databaseFor: (secret) => {
        const token = secret === undefined ? undefined : security.secrets?.find(secret);
        // The files may have been reloaded while the body arrived.
        if (secrets && !token) throw new RingletError("unauthorized", "The token has been removed");
        const database = this.databaseOf(token && this.access.bearers.of(token));
        if (database) return database;
        throw new RingletError("unavailable", NOT_SERVING);
      },
    });
  }

  /** Absent if no request is under way. */
  allAnswered(): Promise<unknown> | undefined {
    return this.unanswered > 0 ? once(this.events, "allAnswered") : undefined;
  }

  metric(): Metric {
    const values = [...this.responses].map(([status, value]) => ({ labels: { status: String(status) }, value }));
    return counter("http_responses_total", "HTTP responses, by status", values);
  }

  private onRequest(
    request: IncomingMessage,
    response: ServerResponse,
    reserve?: () => void,
  ): Promise<void> | undefined {
    this.unanswered++;
    let bearer: Bearer | undefined;
    response.on("close", () => {
      bearer?.open.delete(response);
      if (bearer && this.local.streams.has(request.socket)) bearer.hold(request.socket);
      this.onAnswered(response);
    });
    try {
      if (!this.keepsConnections) response.shouldKeepAlive = false;
      if (isForDynamoDb(request)) {
        guardAgainstPages(request, this.security.secrets);
        return this.dynamo.serve(request, response, reserve);
      }
      const token = admit(request, this.security.secrets);
      bearer = token && this.access.bearers.of(token);
      bearer?.open.add(response);
      const database = this.databaseOf(bearer);
      const local = bearer?.local ?? this.local;
      const answering =
        database instanceof Promise
          ? database.then((opened) => (response.destroyed ? undefined : route(opened, request, response, local)))
          : route(database, request, response, local);
      return answering?.catch((error: unknown) => this.fail(response, error));
    } catch (error) {
      if (hasCode(error, "unauthorized")) this.access.logRefusal(request, error);
      return void this.fail(response, error);
    }
  }

  private databaseOf(bearer: Bearer | undefined): Database | Promise<Database> | undefined {
    return this.database && (bearer ? bearer.database() : this.database);
  }

  private fail(response: ServerResponse, error: unknown): void {
    if (!(error instanceof RingletError)) this.log.error({ err: error }, "An HTTP request failed unexpectedly");
    if (error instanceof NotSignedIn) response.setHeader("WWW-Authenticate", challengeTo(response.req));
    this.refuse(response, toRingletError(error));
  }

  private refuse(response: ServerResponse, error: RingletError): void {
    if (isForDynamoDb(response.req)) this.dynamo.refuse(response, error);
    else sendError(response, error);
  }

  private onAnswered({ headersSent, statusCode }: ServerResponse): void {
    if (headersSent) this.responses.set(statusCode, (this.responses.get(statusCode) ?? 0) + 1);
    if (--this.unanswered === 0) this.events.emit("allAnswered");
  }
}
