import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, vi } from "vitest";
import { answers, ROOT, type Sandbox, until } from "../harness.js";

/** Runs commands in one folder of a sandbox, as a user would. */
export class Shell {
  constructor(
    readonly box: Sandbox,
    readonly folder: string,
    readonly env: NodeJS.ProcessEnv = {},
  ) {
    mkdirSync(box.path(folder), { recursive: true });
  }

  path = (name: string) => this.box.path(`${this.folder}/${name}`);
  write = (name: string, text: string) => writeFileSync(this.path(name), text);

  spawn(command: string) {
    const env = { npm_config_audit: "false", npm_config_fund: "false", ...this.env };
    return this.box.spawn("sh", ["-ec", command], { cwd: this.path("."), env });
  }

  async run(command: string) {
    const { code, stdout, stderr } = await this.spawn(command).done;
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  }

  /** Starts a cluster, pastes the first two commands that it suggests, and stops it as a supervisor would. */
  async expectClusterWorks(command: string) {
    const up = this.spawn(`exec ${command} --port ${this.box.port(0)}`);
    // An install comes first, and a slow registry can outlast the patience of `prints`.
    await vi.waitUntil(() => up.stdout.includes("Ctrl-C") || !up.running, { timeout: 280_000 });
    await up.prints("Ctrl-C");
    expect(up.stdout).toContain("3 peers");
    const [put, get] = up.stdout.match(/^ {2}.* (put|get) greeting.*/gm) ?? [];
    await this.run(put);
    expect(await this.run(get)).toBe("hello");
    await up.kill("SIGTERM");
    await until("the peers have gone", async () => !(await answers(this.box.address(0))));
  }
}

export async function freshClone(box: Sandbox, env?: NodeJS.ProcessEnv) {
  const clone = new Shell(box, "ringlet", env);
  await clone.run(`git clone --quiet "${ROOT}" .`);
  return clone;
}

export function newProject(box: Sandbox, folder: string, env?: NodeJS.ProcessEnv) {
  const project = new Shell(box, folder, env);
  project.write("package.json", JSON.stringify({ private: true }));
  return project;
}

/** The README's commands for a project beside a clone: those that install, and the last, which starts a cluster. */
export function readmeInstall(clone: Shell) {
  const [, install, start] = /```sh\n(npm pack.*?)\n([^\n]+)\n```/s.exec(readFileSync(clone.path("README.md"), "utf8"));
  return { install, start };
}
