import { spawnSync } from "node:child_process";

/** An orphan that has ended may stay listed, as a zombie, in a container with no init. */
export function isRunning(pid: number): boolean {
  return /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim());
}

export function processesNaming(text: string): string[] {
  return spawnSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
    .stdout.split("\n")
    .filter((line) => line.includes(text));
}
