// What each way in needs running. They are set up one at a time, so that none pays for another's processes.
import { ok } from "node:assert";
import { join } from "node:path";
import type { Database } from "../../dist/client/index.js";
import { credentialsIn } from "../../test/server/security/fixtures.js";
import { type LocalCluster, Server } from "../local-cluster.js";
import { freePorts, scratchDirectory } from "../versus/servers.js";
import { commandLine, http, library, type Way } from "./ways.js";

interface Entrance {
  readonly way: Way;
  /** Puts the cluster back as it was. */
  close?(): Promise<void>;
}

async function checkHoldsNothing(db: Database, { address }: Server): Promise<void> {
  const guest = (await db.status()).members.find((member) => member.address === address);
  ok(guest?.share === 0 && guest.items === 0, "The peer that was to forward holds copies");
}

export const ENTRANCES: Record<string, (cluster: LocalCluster) => Promise<Entrance>> = {
  client: async (cluster) => ({ way: library(cluster.db) }),

  async forwarded(cluster) {
    // No range is then moved to the newcomer.
    await cluster.db.cluster.mode("manual");
    const guest = await cluster.launchGuest(scratchDirectory());
    const db = await cluster.connect({ direct: false }, [guest.address]);
    return {
      way: library(db),
      async close() {
        await db.close();
        await checkHoldsNothing(cluster.db, guest);
        await cluster.dismiss(guest);
        await cluster.db.cluster.mode("auto");
      },
    };
  },

  async gateway(cluster) {
    const [port] = (await freePorts(1)) as [number];
    const gateway = new Server(join(scratchDirectory(), "gateway"), port, ["gateway"]);
    cluster.launch(gateway);
    const db = await cluster.connect({}, [gateway.address]);
    return { way: library(db), close: () => db.close().then(() => gateway.stop()) };
  },

  http: async (cluster) => ({ way: http(cluster.peers[0].address) }),

  cli: async (cluster) => ({ way: commandLine(cluster.peers[0].address) }),

  /** Between the peers too, and with tokens. */
  async tls(cluster) {
    const { options, as } = credentialsIn(scratchDirectory());
    const { secretFile, tlsCert, tlsKey, tlsCa } = options;
    const flags = [`--secret-file=${secretFile}`, `--tls-cert=${tlsCert}`, `--tls-key=${tlsKey}`, `--tls-ca=${tlsCa}`];
    await cluster.restart({ flags, client: as("admin") });
    // It comes last, so the peers need not be started plainly again.
    return { way: library(cluster.db) };
  },
};
