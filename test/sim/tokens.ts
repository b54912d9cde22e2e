// Narrow tokens and reloads among the faults. Their connections pass the real secret file's parser, guards and rules.
import { RingletError } from "../../src/base/errors.js";
import { silentLog } from "../../src/base/log.js";
import { connectOver } from "../../src/client/connect.js";
import { Audit } from "../../src/server/access/audit.js";
import { Bearers } from "../../src/server/access/bearers.js";
import { Secrets } from "../../src/server/secrets.js";
import { drawTokens, secretFileOf } from "../../src/tools/chaos/secret-file.js";
import { Tenant } from "../../src/tools/chaos/tenant.js";
import type { SimProcess } from "./scheduler.js";
import type { Stage } from "./stage.js";
import { smallLayout } from "./transactions.js";

const PAUSE_MS = 15;
const PATIENCE = { timeout: "1500ms", retryFor: "400ms" };

export class Tokens {
  private readonly tenant: Tenant;
  private secretFile: string;
  /** What each run of a peer has read of that file. */
  private readonly ports = new Map<SimProcess, { secrets: Secrets; bearers: Bearers }>();
  private rotating: Promise<void> | undefined;

  constructor(private readonly stage: Stage) {
    const { sim, callersClock: clock } = stage;
    const tokens = drawTokens(sim.random);
    this.secretFile = secretFileOf(tokens);
    this.tenant = new Tenant(tokens, {
      clock,
      random: sim.random,
      pauseMs: PAUSE_MS,
      publish: (text) => this.publish(text),
      connect: (token, isPatient) => {
        const [process] = stage.clients;
        const addresses = stage.peers.map((name) => sim.machine(name).settings.address);
        const network = sim.network.of(process, (peer, socket) => this.admit(token, peer, socket));
        return connectOver({ clock: process, random: sim.random, network }, addresses, isPatient ? {} : PATIENCE);
      },
    });
  }

  async start() {
    const { stage, tenant } = this;
    await tenant.start(stage.admin, smallLayout(stage.scenario));
    const rotate = async () => {
      while (!stage.isHealing) {
        await Promise.race([stage.rest(stage.dice.scale(0.05, 0.5) * stage.scenario.durationMs), stage.healing]);
        await tenant.rotate();
        stage.watch.count("tokens: rotations");
      }
    };
    this.rotating = rotate();
  }

  async stop() {
    await this.rotating;
    await this.tenant.stop();
  }

  async finish() {
    const { stage, tenant } = this;
    await tenant.finish();
    for (const [what, count] of Object.entries(tenant.counts)) stage.watch.count(`tokens: calls ${what}`, count);
    for (const problem of tenant.problems) stage.watch.fail(problem);
  }

  /** One peer after another, so that they disagree for a while. */
  private async publish(text: string) {
    this.secretFile = text;
    for (const [process, port] of this.ports) {
      if (!process.alive) this.ports.delete(process);
      else {
        await this.stage.rest(this.stage.dice.scale(0.1, 10));
        port.secrets = new Secrets(text);
        port.bearers.holdTo((id) => port.secrets.withId(id));
      }
    }
  }

  private admit(secret: string, process: SimProcess, socket: { reset(): void }) {
    const { peer } = this.stage.sim.machine(process.name);
    const currentMap = () => peer?.member?.parts.maps.latest;
    const port = this.ports.get(process) ?? {
      secrets: new Secrets(this.secretFile),
      bearers: new Bearers({ audit: new Audit(process, silentLog), currentMap } as never),
    };
    this.ports.set(process, port);
    const token = port.secrets.find(secret);
    if (!token) return new RingletError("unauthorized", "The token is not in the secret file");
    const bearer = port.bearers.of(token);
    bearer.open.add({ destroy: () => socket.reset() });
    return bearer.guard;
  }
}
