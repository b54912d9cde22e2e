import type { Duplex } from "node:stream";
import { RingletError } from "../base/errors.js";
import { ofSocket } from "../http/sockets.js";
import type { Channel } from "../transport/network.js";

export interface ConnectionLimits {
  /** HTTP connections, and those that have yet to say what they are. Past this, the longest unused is closed. */
  readonly plain: number;
  /** Past these, a WebSocket is refused. */
  readonly clients: number;
  readonly peers: number;
}

const LIMITS: ConnectionLimits = { plain: 8192, clients: 8192, peers: 4096 };

/**
 * A port's connections. A new one is always accepted, since it may be a peer or a probe, and each kind has its own
 * allowance, so that clients can crowd out neither.
 */
export class Connections {
  /** By the other end's address, which a TLS socket shares with the one beneath it. The longest unused first. */
  private readonly plain = new Map<string, Duplex>();
  private readonly names = new WeakMap<Duplex, string>();
  private readonly linked = { clients: 0, peers: 0 };
  private readonly forget = ofSocket((socket) => {
    const name = this.names.get(socket) ?? "";
    if (this.plain.get(name) === socket) this.plain.delete(name);
  });

  constructor(private readonly limits: ConnectionLimits = LIMITS) {}

  add(socket: Duplex & { remoteAddress?: string | undefined; remotePort?: number | undefined }): void {
    const name = `${socket.remoteAddress} ${socket.remotePort}`;
    this.names.set(socket, name);
    this.plain.set(name, socket);
    socket.on("close", this.forget);
    if (this.plain.size <= this.limits.plain) return;
    const [[stalestName, stalest]] = this.plain as unknown as [[string, Duplex]];
    this.plain.delete(stalestName);
    stalest.destroy();
  }

  /** Order matters only near the limit, so below half of it a request costs nothing here. */
  use(socket: Duplex): void {
    if (this.plain.size * 2 < this.limits.plain) return;
    const name = this.names.get(socket) ?? "";
    if (this.plain.delete(name)) this.plain.set(name, socket);
  }

  /** For an event stream, which has a limit of its own. It makes no more requests, and would seem the longest unused. */
  exempt(socket: Duplex): void {
    this.plain.delete(this.names.get(socket) ?? "");
    this.names.delete(socket.off("close", this.forget));
  }

  /** Throws if there is no room for another of its kind. */
  upgrade(socket: Duplex, channel: Channel): void {
    const kind = channel === "client" ? "clients" : "peers";
    if (this.linked[kind] >= this.limits[kind]) {
      const advice = "share one connection in each process, or add a gateway";
      throw new RingletError("overloaded", `This port has ${this.limits[kind]} connections from ${kind}: ${advice}`);
    }
    this.plain.delete(this.names.get(socket) ?? "");
    this.linked[kind]++;
    socket.once("close", () => this.linked[kind]--);
  }
}
