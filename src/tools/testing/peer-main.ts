/** A test cluster's peer: the ordinary one, on a clock and a network that its parent can bend. */
import { defined, type ErrorCode, toRingletError } from "../../base/errors.js";
import { silentLog } from "../../base/log.js";
import { savedMap } from "../../peer/saved-state.js";
import { tableNamed } from "../../ring/cluster-map.js";
import { type Key, positionIn } from "../../ring/keys.js";
import type { PeerOptions } from "../../server/peer-options.js";
import { type LaunchedPeer, launchPeer } from "../../server/start-peer.js";
import { networkAt, skewedClock } from "./surroundings.js";

export type Orders = typeof orders;

export interface Answer {
  readonly id: number;
  readonly result?: unknown;
  readonly error?: { readonly code: ErrorCode; readonly message: string };
}

type Launched = Pick<LaunchedPeer, "id" | "listensAt">;

let launched: LaunchedPeer | undefined;
let skewMs = 0;
const peer = (): LaunchedPeer => defined(launched, "a launched peer");

const orders = {
  async launch({ index, options }: { index: number; options: PeerOptions }): Promise<Launched> {
    const log = { ...silentLog, error: (fields: object, message: string): void => console.error(message, fields) };
    const clock = skewedClock(() => skewMs);
    launched = await launchPeer(
      { ...options, log },
      { clock, network: (credentials) => networkAt(index, credentials) },
    );
    void launched.stopped.then((reason) => {
      if (reason && reason.code !== "removed") {
        console.error(reason.message);
        process.exitCode = 1;
      }
      // After the answers that are waiting on the same event.
      setImmediate(() => process.exit());
    });
    return { id: launched.id, listensAt: launched.listensAt };
  },
  serve: (): Promise<void> => peer().serving,
  stop: (): Promise<void> => peer().close(),
  reload: (): Promise<void> => peer().reload(),
  flush: (): Promise<void> => peer().store.flush(),
  async skew(ms: number): Promise<void> {
    skewMs = ms;
  },
  async read({ table, key }: { table: string; key: Key }): Promise<string | undefined> {
    const { store } = peer();
    const layout = tableNamed(defined(savedMap.read(store), "a map"), table);
    return store.get(positionIn(layout, key))?.toString("base64");
  },
};

process.on("disconnect", () => process.exit());
process.on("message", ({ id, name, argument }: { id: number; name: keyof Orders; argument: never }) => {
  const answer = (reply: Answer): void => void process.send?.(reply, () => {});
  orders[name](argument).then(
    (result) => answer({ id, result }),
    (error: unknown) => {
      const { code, message } = toRingletError(error);
      answer({ id, error: { code, message } });
    },
  );
});
