// These use the last commit's tarball as a project would, and need the npm registry.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT, Sandbox } from "../harness.js";
import { freshClone, newProject, readmeInstall, Shell } from "./steps.js";

let box: Sandbox;
let clone: Shell;
let app: Shell;

beforeAll(async () => {
  box = await Sandbox.open();
  clone = await freshClone(box);
  app = newProject(box, "app");
  await app.run(readmeInstall(clone).install);
  await app.run("npm install esbuild@0.28 jest@30 typescript@5 @types/node@20");
  cpSync(join(import.meta.dirname, "programs"), app.path("."), { recursive: true });
  await box.cluster(1);
});
afterAll(() => box.close());

describe.each([
  ["cjs", ""],
  ["mjs", "--format=esm"],
])("bundled as .%s", (extension, format) => {
  const bundle = (program: string, folder: string) =>
    app.run(`npx esbuild ${program} --bundle --platform=node ${format} --outfile=${folder}/bundle.${extension}`);
  const runAlone = async (program: string) => {
    await bundle(program, "../alone");
    return new Shell(box, "alone").spawn(`node bundle.${extension}`).done;
  };

  test.each(["client.mjs", "both.cjs"])("%s puts and gets with nothing installed", async (program) => {
    expect(await runAlone(program)).toMatchObject({ code: 0, stdout: "stored true\n", stderr: "" });
  });

  test("a peer runs where the package is installed, and elsewhere says what to mark as external", async () => {
    await bundle("peer.mjs", "out");
    expect(await app.run(`node out/bundle.${extension}`)).toBe("stored 200 200 200\n");
    const { code, stderr } = await runAlone("peer.mjs");
    expect([code, stderr]).toEqual([1, expect.stringMatching(/RingletError: .*--external:ringlet/)]);
  });
});

test("import and require share one copy, which needs no native module", async () => {
  const { stdout, stderr } = await app.spawn("node --no-addons both.cjs").done;
  expect([stdout, stderr]).toEqual(["stored true\n", ""]);
});

test("a client, a peer and a test cluster work in Jest with no configuration", async () => {
  expect(JSON.parse(await app.run("npx jest --json"))).toMatchObject({ success: true, numPassedTests: 3 });
});

test.each([
  ["mts", "nodenext"],
  ["cts", "node16"],
  ["ts", "commonjs"],
])("the types resolve from a .%s file with module %s", async (extension, module) => {
  app.write(`typed.${extension}`, readFileSync(app.path("typed.ts"), "utf8"));
  await app.run(`npx tsc --strict --module ${module} --target es2022 typed.${extension}`);
  expect(await app.run(`node typed.${extension.replace("ts", "js")}`)).toBe("3 true function\n");
});

test("the programs of release 0.1.0 run unchanged against `npm start`", async () => {
  const old = new Shell(box, "app/old");
  cpSync(join(ROOT, "test/releases/0.1.0/programs"), old.path("."), { recursive: true });
  old.write("package.json", '{ "type": "module" }');
  // They name the default ports, so they get a network of their own. Every process in it ends with the script.
  const isolated = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc";
  const stdout = await clone.run(`env -u RINGLET_PEER ${isolated} sh -e ../app/run-old-programs.sh ../app/old`);
  expect(stdout).toMatch(/^hellohello.*alive/s);
  expect(stdout.trimEnd().split("\n").slice(-6)).toEqual([
    "{ items: [ 'guitar' ] }",
    "1",
    "tenant:7 1",
    "guitar, strings",
    "https://example.com/",
    "1",
  ]);
});
