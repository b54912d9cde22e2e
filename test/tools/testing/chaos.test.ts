import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { FAULT_KINDS } from "../../../src/tools/chaos/schedule.js";
import { processesNaming } from "./processes.js";

const RINGLET = fileURLToPath(new URL("../../../bin/ringlet.js", import.meta.url));

/** Runs in a folder of its own, which is also where its cluster goes. */
function chaos(flags: string) {
  const dir = mkdtempSync(join(tmpdir(), "chaos-test-"));
  const child = spawn(process.execPath, [RINGLET, "chaos", ...flags.split(" ")], {
    cwd: dir,
    env: { ...process.env, TMPDIR: dir },
  });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (output.stdout += text));
  child.stderr.on("data", (text) => (output.stderr += text));
  const code = once(child, "close").then(([code]) => code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await code;
    rmSync(dir, { recursive: true, force: true });
  });
  return { dir, child, output, code };
}

test("a short run through a kill, a freeze, a partition, a reload and a replacement passes", async () => {
  const { output, code } = chaos(
    "--seed 1 --peers 3 --duration 7500ms --faults kill,pause,partition,reload,replace --json",
  );
  expect(await code, output.stderr + output.stdout).toBe(0);
  const { passed, faults, operations } = JSON.parse(output.stdout);
  expect(passed).toBe(true);
  expect(operations).toBeGreaterThan(100);
  expect(faults.map(({ fault }: { fault: string }) => fault).sort()).toEqual([
    "kill",
    "none",
    "partition",
    "pause",
    "reload",
    "replace",
  ]);
});

test("a damaged file and a directory that is put back are both mended under load", async () => {
  const { output, code } = chaos("--seed 2 --peers 3 --duration 3s --faults damage,put-back --tables quorum --json");
  expect(await code, output.stderr + output.stdout).toBe(0);
  const { episodes } = JSON.parse(output.stdout);
  expect(episodes.map(({ kind }: { kind: string }) => kind).sort()).toEqual(["damage", "put-back"]);
  expect(JSON.stringify(episodes)).toContain("it noticed, and refilled");
}, 240_000);

test("weak quorums are shown to give stale reads", async () => {
  const { dir, output, code } = chaos(
    "--seed 1 --peers 3 --duration 3s --r 1 --w 1 --faults partition --report out.html",
  );
  expect(await code, output.stderr).toBe(3);
  expect(output.stdout).toMatch(/stale read in quorum\/.*\n.* -> ok\n.*(get|put|delete)/);
  expect(output.stdout).toContain("chaos --seed 1 --peers 3 --duration 3s --faults partition --r 1 --w 1");
  expect(readFileSync(join(dir, "out.html"), "utf8")).toContain("stale read in quorum/");
});

test("Ctrl-C in the middle of a freeze leaves nothing behind", async () => {
  const { dir, child, output, code } = chaos("--peers 3 --duration 1m --faults pause");
  await expect.poll(() => output.stderr, { timeout: 60_000 }).toContain("pause: freeze");
  expect(processesNaming(dir).length).toBeGreaterThanOrEqual(3);
  child.kill("SIGINT");
  expect(await code).toBe(3);
  expect([processesNaming(dir), readdirSync(dir)]).toEqual([[], []]);
});

test.each([
  ["--faults flood", FAULT_KINDS.join(", ")],
  ["--rate 0", "from 20 to 2000"],
  ["--duration 30", "with a unit"],
  ["--report missing/out.html", "Cannot write the report"],
])("%s is refused before anything starts", async (flags, advice) => {
  const { output, code } = chaos(flags);
  expect(await code).toBe(2);
  expect(output.stderr).toContain(advice);
});
