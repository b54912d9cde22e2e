import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const ROOT = join(HERE, "../../../..");
/** A file system of this mount namespace's own is put over it, so the machine's folder is never written. */
const LAB = "/run";
export const OPERATOR_FOLDER = join(LAB, "operator");

const env = { PATH: `${HERE}:${LAB}/bin:${process.env.PATH}`, LAB };
const sh = (script: string, input = "") => execFileSync("sh", ["-ec", script], { env, input, encoding: "utf8" });

export const onServer = (address: string, command: string, input = "") =>
  execFileSync("ssh", [`root@${address}`, command], { env, input, encoding: "utf8" });

/** Servers on a bridge, each with its own network, /etc and /var/lib. All of it ends with this process. */
export async function buildLab(addresses: string[]) {
  if (process.pid !== 1) throw new Error('Run this as root with "npm run test:servers", which gives it namespaces');
  sh(`mount -t tmpfs -o mode=755,size=2g lab ${LAB}`);
  for (const folder of ["operator", "bin", "node_modules"]) mkdirSync(join(LAB, folder));
  symlinkSync(ROOT, join(LAB, "node_modules/ringlet"));
  symlinkSync(join(ROOT, "bin/ringlet.js"), join(LAB, "bin/ringlet"));
  sh("ip link set lo up; ip link add lab type bridge; ip address add 10.0.0.100/24 dev lab; ip link set lab up");
  for (const [index, address] of addresses.entries()) {
    const folder = join(LAB, address);
    const setUp = `cd ${folder}; mkdir etc work lib; mount --bind lib /var/lib
      mount -t overlay etc -o lowerdir=/etc,upperdir=etc,workdir=work /etc; echo ready; exec cat`;
    mkdirSync(folder);
    const holder = spawn("unshare", ["--net", "--mount", "sh", "-ec", setUp], { stdio: ["pipe", "pipe", "inherit"] });
    await once(holder.stdout, "data");
    writeFileSync(join(folder, "pid"), String(holder.pid));
    sh(
      `ip link add server${index} type veth peer name eth0 netns ${holder.pid}; ip link set server${index} master lab up`,
    );
    onServer(address, `ip link set lo up && ip address add ${address}/24 dev eth0 && ip link set eth0 up`);
  }
}

/** One Bash session. The result runs the shell blocks under a heading of the operations page, and gives their output. */
export function openManual() {
  const sections = readFileSync(join(ROOT, "docs/operations.md"), "utf8").split(/^## /m);
  const shell = spawn("bash", ["-e", "-o", "pipefail"], {
    cwd: OPERATOR_FOLDER,
    env,
    stdio: ["pipe", "pipe", "inherit"],
  });
  // Its output would stay open, as what it started in the background holds that too.
  const ended = once(shell, "exit").then(() => ({ value: "", done: true }));
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  return async (heading: string) => {
    const section = sections.find((text) => text.startsWith(`${heading}\n`)) ?? "";
    const blocks = [...section.matchAll(/^```sh\n(.*?)^```/gms)].map(([, commands]) => commands);
    if (blocks.length === 0) throw new Error(`The page has no commands under "${heading}"`);
    console.log(`\n## ${heading}`);
    shell.stdin.write(`{\n${blocks.join("")}} </dev/null\necho; echo END-OF-SECTION\n`);
    let output = "";
    for (;;) {
      const { value, done } = await Promise.race([lines.next(), ended]);
      if (done) throw new Error(`A command under "${heading}" failed`);
      if (value === "END-OF-SECTION") return output;
      console.log(value);
      output += `${value}\n`;
    }
  };
}
