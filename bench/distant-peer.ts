// A peer whose every sync takes 1 ms longer, as does every round trip to another peer.
import { Socket } from "node:net";
import { silentLog } from "../dist/base/log.js";
import { tuneGarbageCollection } from "../dist/cli/garbage-collection.js";
import { startPeer } from "../dist/server/start-peer.js";
import type { File } from "../dist/storage/files.js";
import { RealFiles } from "../dist/storage/real-files.js";

/** What the delays really came to since the last report: a timer is neither exact nor ever prompt on a busy thread. */
export type Delays = Record<"sync" | "trip", { count: number; ms: number }>;

const DELAY_MS = 1;

const noDelays = (): Delays => ({ sync: { count: 0, ms: 0 }, trip: { count: 0, ms: 0 } });
let delays = noDelays();

function delay(kind: keyof Delays, action: () => void): void {
  const began = performance.now();
  setTimeout(() => {
    delays[kind].count++;
    delays[kind].ms += performance.now() - began;
    action();
  }, DELAY_MS);
}

function slowed<Opened extends File | undefined>(file: Opened): Opened {
  if (!file) return file;
  const write: File["write"] = (bytes, offset, done) =>
    file.write(bytes, offset, (error) => delay("sync", () => done(error)));
  return { ...file, write };
}

const { open, create } = RealFiles.prototype;
RealFiles.prototype.open = async function (name) {
  return slowed(await open.call(this, name));
};
RealFiles.prototype.create = async function (name) {
  return slowed(await create.call(this, name));
};

const options = JSON.parse(process.argv[2] as string);
// Of the two ends of a link between peers, only the one that dialled is not on its peer's own port. A round trip passes it once.
const { push } = Socket.prototype;
Socket.prototype.push = function (chunk) {
  if (!this.remotePort || this.localPort === options.port) return push.call(this, chunk);
  delay("trip", () => this.destroyed || push.call(this, chunk));
  return true;
};

process.once("disconnect", () => process.exit());
await startPeer({ ...options, log: silentLog });
tuneGarbageCollection();
process.on("message", () => {
  process.send?.(delays);
  delays = noDelays();
});
process.send?.("serving");
