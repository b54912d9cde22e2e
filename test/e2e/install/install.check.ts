// These install the last commit, not the working tree, and need the npm registry.
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect } from "vitest";
import { test } from "../fixtures.js";
import { answers, ROOT, type Sandbox, until } from "../harness.js";

const APP = `
import { ConflictError, connect, type Database, startPeer } from "ringlet";
import { connect as connectAlone } from "ringlet/client";
import { startCluster } from "ringlet/testing";

const peer = await startPeer({ dir: "embedded", port: 0 });
const db: Database = await connect([peer.address]);
const stock = await db.createTable<{ left: number }>("stock");
await stock.put("figs", { left: 3 });
const left: number | undefined = (await stock.get("figs"))?.value.left;
// @ts-expect-error: the types must be real, not any
await stock.put("plums", { left: "none" });
console.log(left, connectAlone === connect, typeof startCluster, ConflictError.name);
await db.close();
await peer.close();
`;

async function run(box: Sandbox, folder: string, command: string, ...args: string[]) {
  const result = await box.spawn(command, args, { cwd: box.path(folder) }).done;
  expect(result).toMatchObject({ code: 0 });
  return result.stdout;
}

/** Starts a cluster, pastes the first two commands that it suggests, and stops it as a supervisor would. */
async function expectClusterWorks(box: Sandbox, folder: string, command: string, ...args: string[]) {
  const up = box.spawn(command, [...args, "--port", box.port(0)], { cwd: box.path(folder) });
  await up.prints("Ctrl-C");
  expect(up.stdout).toContain("3 peers");
  const [put, get] = up.stdout.match(/^ {2}.* (put|get) greeting.*/gm) ?? [];
  await run(box, folder, "sh", "-c", put);
  expect(await run(box, folder, "sh", "-c", get)).toBe("hello");
  await up.kill("SIGTERM");
  await until("the peers have gone", async () => !(await answers(box.address(0))));
}

async function install(box: Sandbox, source: string) {
  mkdirSync(box.path("app"));
  writeFileSync(box.path("app/package.json"), JSON.stringify({ private: true, type: "module" }));
  await run(box, "app", "npm", "install", "--no-audit", "--no-fund", source);
  await expectClusterWorks(box, "app", "npx", "--no", "ringlet", "up");
}

test("a fresh clone starts, and its tarball works elsewhere with its types", async ({ box }) => {
  await run(box, ".", "git", "clone", "--quiet", ROOT, "clone");
  await expectClusterWorks(box, "clone", "npm", "start", "--");
  expect(await run(box, "clone", "git", "status", "--porcelain")).toBe("");

  await run(box, "clone", "npm", "pack", "--pack-destination", box.dir);
  await install(box, box.path(readdirSync(box.dir).find((name) => name.endsWith(".tgz")) as string));
  await run(box, "app", "npm", "install", "--no-audit", "--no-fund", "typescript@5", "@types/node@20");
  writeFileSync(box.path("app/app.ts"), APP);
  await run(box, "app", "npx", "tsc", "--strict", "--module", "nodenext", "--target", "es2022", "app.ts");
  expect(await run(box, "app", "node", "app.js")).toBe("3 true function ConflictError\n");
});

test("installed from a git URL, it starts", async ({ box }) => {
  await install(box, `git+${pathToFileURL(ROOT.replace(/[\\/]$/, ""))}`);
});
