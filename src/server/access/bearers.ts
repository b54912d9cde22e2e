import type { Duplex } from "node:stream";
import { RingletError } from "../../base/errors.js";
import type { Database } from "../../client/database.js";
import type { Local } from "../../http/endpoint.js";
import { NOT_SERVING } from "../../http/replies.js";
import { ofSocket } from "../../http/sockets.js";
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { Token } from "../secrets.js";
import type { Audit } from "./audit.js";
import { Guard } from "./guard.js";
import { metricsFor } from "./views.js";

export interface OpenDatabase {
  readonly database: Database;
  close(): Promise<void>;
}

export interface Surroundings {
  readonly audit: Audit;
  readonly local: Local;
  currentMap(): ClusterMap | undefined;
  /** A connection whose calls pass `guard`, so that an HTTP request is judged as a WebSocket's calls are. */
  connect(guard: Guard): Promise<OpenDatabase>;
}

/** All that is open on one port under one token. */
export class Bearer {
  readonly guard: Guard;
  readonly local: Local;
  /** Its WebSockets, its event streams, and its HTTP responses that have not ended. */
  readonly open = new Set<{ destroy(): unknown }>();
  private readonly release = ofSocket((socket) => this.open.delete(socket));
  private connected: Database | undefined = undefined;
  private connecting: Promise<OpenDatabase> | undefined = undefined;

  constructor(
    token: Token,
    private readonly surroundings: Surroundings,
  ) {
    const { audit, local, currentMap } = surroundings;
    this.guard = new Guard(token, audit, currentMap);
    const metrics: Local["metrics"] = async () => {
      const all = await local.metrics();
      const { tables } = this.guard.grant;
      return tables ? metricsFor(all, tables) : all;
    };
    this.local = { ...local, metrics };
  }

  /** Keeps a connection in `open` until it closes. */
  hold(socket: Duplex): void {
    this.open.add(socket.on("close", this.release));
  }

  /** Opened at the token's first HTTP request. */
  database(): Database | Promise<Database> {
    if (this.connected) return this.connected;
    this.connecting ??= this.surroundings.connect(this.guard).catch((error: unknown) => {
      this.connecting = undefined;
      // The cause names addresses, and tells a client how to start a cluster.
      throw new RingletError("unavailable", NOT_SERVING, { cause: error });
    });
    return this.connecting.then(({ database }) => {
      this.connected = database;
      return database;
    });
  }

  async close(): Promise<void> {
    await (await this.connecting?.catch(() => undefined))?.close();
  }
}

/** The tokens that have been used on one port. */
export class Bearers {
  private readonly byId = new Map<string, Bearer>();

  constructor(private readonly surroundings: Surroundings) {}

  of(token: Token): Bearer {
    let bearer = this.byId.get(token.id);
    if (!bearer) {
      bearer = new Bearer(token, this.surroundings);
      this.byId.set(token.id, bearer);
    }
    return bearer;
  }

  /** Cuts off each token that `find` no longer gives, or gives narrower, and gives their labels. The others are not disturbed. */
  holdTo(find: (id: string) => Token | undefined): string[] {
    const labels: string[] = [];
    for (const [id, bearer] of this.byId) {
      const token = find(id);
      if (token && bearer.guard.widenTo(token)) continue;
      this.byId.delete(id);
      bearer.guard.revoke();
      if (bearer.open.size > 0) labels.push(bearer.guard.grant.label);
      for (const connection of bearer.open) connection.destroy();
      void bearer.close();
    }
    return labels;
  }

  async close(): Promise<void> {
    await Promise.all([...this.byId.values()].map((bearer) => bearer.close()));
  }
}
