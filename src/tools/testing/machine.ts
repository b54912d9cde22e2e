import { lstatSync, mkdtempSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { sleep, systemClock } from "../../base/clock.js";
import { hasCode, invalid } from "../../base/errors.js";
import type { PeerOptions } from "../../server/peer-options.js";
import { PeerProcess } from "./peer-process.js";
import type { PeerProxy } from "./proxy.js";
import type { Scratch } from "./scratch.js";

export interface TestPeer {
  /** Its place in `peers`. */
  readonly index: number;
  readonly id: string;
  /** For clients and HTTP. It stays the same across restarts. */
  readonly address: string;
  /** Its data directory. */
  readonly dir: string;
  /** Absent while it is down. */
  readonly pid: number | undefined;
  readonly state: "up" | "frozen" | "down";
}

export type TestPeerOptions = Pick<PeerOptions, "zone" | "weight" | "hintLimit" | "replace">;

/** A signal stops a process soon, not at once. */
const FREEZE_MS = 20;

/** What lasts of a test peer from one process to the next: its directory, its address and its clock. */
export class Machine implements TestPeer {
  id = "";
  address = "";
  skewMs = 0;
  private process: PeerProcess | undefined = undefined;
  private frozen = false;

  constructor(
    readonly index: number,
    private readonly scratch: Scratch,
    readonly proxy: PeerProxy,
    private readonly options: TestPeerOptions & Pick<PeerOptions, "join" | "secretFile">,
    private readonly onCrash: (lastWords: string) => void,
  ) {}

  get dir(): string {
    return join(this.scratch.dir, `peer-${this.index}`);
  }

  get pid(): number | undefined {
    return this.process?.pid;
  }

  get state(): TestPeer["state"] {
    if (!this.process) return "down";
    return this.frozen ? "frozen" : "up";
  }

  /** Resolves when it serves. */
  async start(): Promise<void> {
    const { index, scratch, proxy } = this;
    const process = new PeerProcess(scratch.forkPeer());
    this.process = process;
    void process.exited.then((lastWords) => {
      this.process = undefined;
      this.frozen = false;
      proxy.port = undefined;
      if (lastWords) this.onCrash(lastWords);
    });
    try {
      await process.order("skew", this.skewMs);
      const options = { ...this.options, dir: this.dir, port: 0, advertise: this.address };
      const { id, listensAt } = await process.order("launch", { index, options });
      this.id = id;
      proxy.port = Number(listensAt.split(":")[1]);
      await process.order("serve");
    } catch (error) {
      process.signal("SIGKILL");
      await process.exited;
      throw error;
    }
  }

  async kill(): Promise<void> {
    this.process?.signal("SIGKILL");
    await this.process?.exited;
  }

  async stop(): Promise<void> {
    this.thaw();
    // It may end before it answers.
    this.process?.order("stop").catch(() => {});
    await this.process?.exited;
  }

  freeze(): void {
    this.running().signal("SIGSTOP");
    this.frozen = true;
  }

  thaw(): void {
    if (this.frozen) this.process?.signal("SIGCONT");
    this.frozen = false;
  }

  /** Gives the function that kills the peer and puts the copy in place of its directory. */
  async snapshot(): Promise<() => Promise<void>> {
    const copy = mkdtempSync(`${this.dir}-snapshot-`);
    const isUp = this.state === "up";
    if (isUp) this.freeze();
    try {
      if (isUp) await sleep(systemClock, FREEZE_MS);
      await copyData(this.dir, copy);
    } finally {
      if (isUp) this.thaw();
    }
    return async () => {
      await this.kill();
      await rm(this.dir, { recursive: true });
      await copyData(copy, this.dir);
    };
  }

  async skew(skewMs: number): Promise<void> {
    this.skewMs = skewMs;
    // One that ends first gets it at its next start, and one that is frozen when it thaws.
    const told = this.process?.order("skew", skewMs).catch(() => {});
    if (!this.frozen) await told;
  }

  async reload(): Promise<void> {
    // One that ends first reads its files at its next start.
    await this.process?.order("reload").catch((error: unknown) => {
      if (!hasCode(error, "unavailable")) throw error;
    });
  }

  running(): PeerProcess {
    if (this.process) return this.process;
    throw invalid(`Peer ${this.index} is down: restart it first`);
  }
}

/** A socket cannot be copied. */
function copyData(from: string, to: string): Promise<void> {
  return cp(from, to, { recursive: true, filter: (path) => !lstatSync(path).isSocket() });
}
