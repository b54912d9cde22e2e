import type { Access, Channel, Network, Socket, SocketEvents } from "./network.js";

/** Its `then` stands for `queueMicrotask`, which fake timers can replace. */
const SETTLED = Promise.resolve();

class LoopbackSocket implements Socket {
  readonly backlogBytes = 0;
  other: LoopbackSocket | undefined = undefined;
  private events: SocketEvents | undefined = undefined;

  constructor(readonly access?: Access) {}

  send(frame: Buffer): void {
    void SETTLED.then(() => this.other?.events?.frame(frame));
  }

  listen(events: SocketEvents): void {
    this.events = events;
  }

  close(): void {
    this.events = undefined;
    void SETTLED.then(() => this.other?.events?.closed("the other side closed it"));
  }
}

/** A network on which every address leads to `accept`, inside this process. A peer's HTTP routes reach it this way. */
export function loopbackNetwork(accept: (socket: Socket, channel: Channel) => void, access?: Access): Network {
  return {
    async dial(_address, channel) {
      const near = new LoopbackSocket();
      const far = new LoopbackSocket(access);
      near.other = far;
      far.other = near;
      accept(far, channel);
      return near;
    },
  };
}
