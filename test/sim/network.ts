import type { RingletError } from "../../src/base/errors.js";
import type { Random } from "../../src/base/random.js";
import type { Access, Channel, Network, Socket, SocketEvents } from "../../src/transport/network.js";
import { Mishap, type Scheduler, type SimProcess } from "./scheduler.js";

export interface Frame {
  from: string;
  to: string;
  channel: Channel;
  bytes: Buffer;
  isHandshake: boolean;
}

/** What becomes of a frame. `reset` loses it with its connection, the only way that TCP loses anything. */
export type Fate = "deliver" | "drop" | "duplicate" | "reset" | { delayMs: number };

interface Listener {
  process: SimProcess;
  accept(socket: Socket, channel: Channel): void;
}

/** Stands for a peer's port, as it judges the token of one dialler. */
type Admit = (listener: SimProcess, socket: { reset(): void }) => Access | RingletError;

/** TCP as processes see it: ordered streams that stall while their path is cut and carry on when it heals. */
export class SimNetwork {
  latencyMs = (_from: string, _to: string) => 0.1 + this.random() * 0.4;
  /** Sees every frame as it is sent. */
  fate: (frame: Frame) => Fate = () => "deliver";
  /** Processes that dial out but accept nothing. */
  readonly firewalled = new Set<string>();
  readonly sockets = new Set<SimSocket>();
  private listeners = new Map<string, Listener>();
  /** How many times each path has been cut and not mended. */
  private cuts = new Map<string, number>();
  private refusals: { from: string; to: string }[] = [];

  constructor(
    readonly scheduler: Scheduler,
    private random: Random,
  ) {}

  listen(address: string, process: SimProcess, accept: Listener["accept"]) {
    this.listeners.set(address, { process, accept });
  }

  unlisten(address: string) {
    this.listeners.delete(address);
  }

  /** Stops frames from one process name to another. */
  cutOneWay(from: string, to: string) {
    const path = `${from}>${to}`;
    this.cuts.set(path, (this.cuts.get(path) ?? 0) + 1);
  }

  /** Undoes one `cutOneWay`, and leaves any other cut of that path. */
  mendOneWay(from: string, to: string) {
    const path = `${from}>${to}`;
    const left = (this.cuts.get(path) ?? 0) - 1;
    if (left > 0) this.cuts.set(path, left);
    else this.cuts.delete(path);
    for (const socket of this.sockets) if (socket.process.name === from) socket.resume();
  }

  partition(left: string[], right: string[]) {
    for (const a of left) {
      for (const b of right) {
        this.cutOneWay(a, b);
        this.cutOneWay(b, a);
      }
    }
  }

  heal() {
    this.cuts.clear();
    this.firewalled.clear();
    for (const socket of this.sockets) socket.resume();
  }

  isCut(from: string, to: string) {
    return this.cuts.size > 0 && this.cuts.has(`${from}>${to}`);
  }

  /** A firewall that rejects: it breaks what one process has dialled to another, and refuses more until it is lifted. */
  refuseDials(from: string, to: string) {
    const rule = { from, to };
    this.refusals.push(rule);
    for (const socket of [...this.sockets]) {
      if (socket.hasDialled && socket.process.name === from && socket.other.process.name === to) socket.reset();
    }
    return () => {
      this.refusals = this.refusals.filter((other) => other !== rule);
    };
  }

  /** Breaks the open connections of one process, as a restarting router would. */
  reset(name: string) {
    for (const socket of [...this.sockets]) if (socket.process.name === name) socket.reset();
  }

  /** The network as one process sees it. Without `admit` it is trusted, as where there are no secrets. */
  of(process: SimProcess, admit?: Admit): Network {
    process.onKill(() => {
      for (const socket of [...this.sockets]) if (socket.process === process) socket.close();
    });
    return { dial: (address, channel, timeoutMs) => this.dial(process, address, channel, timeoutMs, admit) };
  }

  private dial(process: SimProcess, address: string, channel: Channel, timeoutMs: number, admit?: Admit) {
    return new Promise<Socket>((resolve, reject) => {
      let abandoned = false;
      const timeout = process.after(timeoutMs, () => {
        abandoned = true;
        reject(new Mishap("Opening handshake has timed out"));
      });
      const oneWayMs = this.latencyMs(process.name, address);
      const arrive = () => {
        const listener = this.listeners.get(address);
        const name = listener?.process.name ?? address;
        if (abandoned || !process.alive || this.firewalled.has(name)) return;
        // The dialler's kernel tries again each second.
        if (this.isCut(process.name, name) || this.isCut(name, process.name)) {
          this.scheduler.after(1000, arrive);
        } else if (
          !listener?.process.alive ||
          this.refusals.some(({ from, to }) => from === process.name && to === name)
        ) {
          timeout.cancel();
          process.soon(() => reject(new Mishap(`connect ECONNREFUSED ${address}`)));
        } else {
          listener.process.run(() => {
            if (abandoned || !process.alive) return;
            timeout.cancel();
            const near = new SimSocket(this, process, channel);
            const far = new SimSocket(this, listener.process, channel);
            near.hasDialled = true;
            near.other = far;
            far.other = near;
            const access = admit?.(listener.process, far);
            if (access instanceof Error) {
              far.reset();
              this.scheduler.after(oneWayMs, () => process.run(() => reject(access)));
              return;
            }
            far.access = access;
            listener.accept(far, channel);
            this.scheduler.after(oneWayMs, () => process.run(() => resolve(near)));
          });
        }
      };
      this.scheduler.after(oneWayMs, arrive);
    });
  }
}

const END = Buffer.alloc(0);

class SimSocket implements Socket {
  other!: SimSocket;
  access: Access | undefined;
  hasDialled = false;
  backlogBytes = 0;
  private events: SocketEvents | undefined;
  private closed = false;
  private inFlight: { bytes: Buffer; dueAt: number }[] = [];
  private pumping = false;
  private sent = 0;
  private stalls = 0;

  constructor(
    private network: SimNetwork,
    readonly process: SimProcess,
    private channel: Channel,
  ) {
    network.sockets.add(this);
  }

  listen(events: SocketEvents) {
    this.events = events;
    if (this.closed) this.process.soon(() => this.events?.closed("connection reset"));
  }

  send(bytes: Buffer) {
    if (this.closed) return;
    const { channel } = this;
    const isHandshake = this.sent++ === 0;
    const fate = this.network.fate({
      from: this.process.name,
      to: this.other.process.name,
      channel,
      bytes,
      isHandshake,
    });
    if (fate === "reset") this.reset();
    if (fate === "reset" || fate === "drop") return;
    this.transmit(bytes, typeof fate === "object" ? fate.delayMs : 0);
    if (fate === "duplicate") this.transmit(bytes, 0);
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.events = undefined;
    this.transmit(END, 0);
  }

  reset() {
    for (const socket of [this, this.other]) {
      socket.inFlight = [];
      socket.process.soon(() => socket.hearClose());
      socket.closed = true;
    }
  }

  /** Holds up what this end sends, as a lost segment does, until the returned function is called. */
  stall() {
    this.stalls++;
    return () => {
      this.stalls--;
      this.resume();
    };
  }

  resume() {
    if (this.pumping || this.inFlight.length === 0) return;
    this.pumping = true;
    this.network.scheduler.after(this.inFlight[0].dueAt - this.network.scheduler.time, () => this.pump());
  }

  private transmit(bytes: Buffer, delayMs: number) {
    const latencyMs = this.network.latencyMs(this.process.name, this.other.process.name);
    this.inFlight.push({ bytes, dueAt: this.network.scheduler.time + latencyMs + delayMs });
    this.backlogBytes += bytes.length;
    this.resume();
  }

  private pump() {
    this.pumping = false;
    const { other } = this;
    if (this.stalls > 0 || this.network.isCut(this.process.name, other.process.name)) return;
    const bytes = this.inFlight.shift()?.bytes;
    if (!bytes) return;
    this.backlogBytes -= bytes.length;
    this.resume();
    if (bytes === END) this.network.sockets.delete(this);
    other.process.run(() => (bytes === END ? other.hearClose() : other.events?.frame(bytes)));
  }

  private hearClose() {
    const { events } = this;
    this.closed = true;
    this.events = undefined;
    this.network.sockets.delete(this);
    events?.closed("the other side closed it");
  }
}
