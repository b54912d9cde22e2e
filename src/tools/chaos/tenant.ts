// A caller whose tokens are limited to one table, and are replaced while it runs.
import { type Clock, sleep } from "../../base/clock.js";
import { type ErrorCode, isTransient, toRingletError } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import { strongGetCall } from "../../protocol/strong-items.js";
import { tableNamed } from "../../ring/cluster-map.js";
import { positionIn } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import type { TableRequest } from "../../ring/table-request.js";
import { OWN_TABLE, secretFileOf, successorsOf, type Tokens } from "./secret-file.js";

const OTHER_TABLE = "neighbour";
const KEY = "k";
/** A transaction of one item would need no decision, which is what a narrow token keeps in its namespace. */
const SECOND_KEY = "l";

interface TenantOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly pauseMs: number;
  /** A patient client is for the last calls, which must be answered. */
  connect(token: string, isPatient: boolean): Promise<Database>;
  /** Makes this the secret file, and resolves once every running peer has reloaded it. */
  publish(secretFile: string): Promise<void>;
}

type Clients = Record<"writer" | "reader", Database>;
type Expected = "served" | "refused";

export class Tenant {
  /** Each broken promise, once. */
  readonly problems = new Set<string>();
  /** The calls that went as they should. One that a fault kept from any answer is neither. */
  readonly counts = { served: 0, refused: 0 };
  private clients: Partial<Clients> = {};
  private foreign: Position = "";
  private round: Promise<unknown> = Promise.resolve();
  private isStopped = false;

  constructor(
    private tokens: Tokens,
    private readonly options: TenantOptions,
  ) {}

  async start(admin: Database, layout: TableRequest): Promise<void> {
    for (const name of [OWN_TABLE, OTHER_TABLE]) await admin.createTable(name, { ...layout, strong: true });
    this.foreign = positionIn(tableNamed(await admin.latestMap(), OTHER_TABLE), KEY);
    void this.keepCalling();
  }

  /** Replaces the peers' secret and this caller's by the manual's three steps, and then tries the old token. */
  async rotate(): Promise<void> {
    const { publish, random } = this.options;
    const [old, next] = [this.tokens, successorsOf(this.tokens, random)];
    await publish(secretFileOf(old, next));
    await publish(secretFileOf(next, old));
    const retired = this.clients;
    [this.tokens, this.clients] = [next, {}];
    await this.round;
    await publish(secretFileOf(next));
    const { writer } = retired;
    if (writer) await this.attempt("A removed token's get", "refused", () => writer.table(OWN_TABLE).get(KEY));
    await closeAll(retired);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.round;
    await closeAll(this.clients);
    this.clients = {};
  }

  /** On a healthy cluster every call must be answered, or refusing everything as `unavailable` would pass. */
  async finish(): Promise<void> {
    await this.callAll(true);
    await this.stop();
  }

  private async keepCalling(): Promise<void> {
    while (!this.isStopped) {
      this.round = this.callAll(false);
      await this.round;
      await sleep(this.options.clock, this.options.pauseMs);
    }
  }

  private async callAll(needsAnswers: boolean): Promise<void> {
    const { clients, tokens, foreign, options } = this;
    for (const name of ["writer", "reader"] as const) {
      const attempt = (what: string, expected: Expected, call: () => Promise<unknown>): Promise<void> =>
        this.attempt(`The ${name} token's ${what}`, expected, call, needsAnswers);
      if (!clients[name]) {
        await attempt("connection", "served", async () => {
          clients[name] = await options.connect(tokens[name], needsAnswers);
        });
      }
      const db = clients[name];
      if (!db) continue;
      const writes = name === "writer" ? "served" : "refused";
      await attempt("get", "served", () => db.table(OWN_TABLE).get(KEY));
      await attempt("put", writes, () => db.table(OWN_TABLE).put(KEY, name));
      await attempt("transaction", writes, () =>
        db.transaction((tx) => {
          for (const key of [KEY, SECOND_KEY]) tx.table(OWN_TABLE).put(key, name);
        }),
      );
      await attempt("put in another table", "refused", () => db.table(OTHER_TABLE).put(KEY, name));
      // The library finds no such table in the map that it is shown, so only a call made by hand reaches the peers' rule.
      await attempt("get in another table", "refused", () =>
        db.origin.ask(strongGetCall, { position: foreign, hops: 0 }),
      );
    }
  }

  private async attempt(
    what: string,
    expected: Expected,
    call: () => Promise<unknown>,
    needsAnswer = false,
  ): Promise<void> {
    const error = await call().then(() => undefined, toRingletError);
    const wanted: ErrorCode | undefined = expected === "refused" ? "unauthorized" : undefined;
    if (error?.code === wanted) this.counts[expected]++;
    else if (!error) this.problems.add(`${what} was served, and should have been refused`);
    else if (needsAnswer || !isTransient(error)) {
      this.problems.add(`${what} should have been ${expected}, and failed as ${error.code}: ${error.message}`);
    }
  }
}

async function closeAll({ writer, reader }: Partial<Clients>): Promise<void> {
  await Promise.all([writer?.close(), reader?.close()]);
}
