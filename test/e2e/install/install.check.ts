// These install the last commit, not the working tree, and need the npm registry.
import { readFileSync } from "node:fs";
import { delimiter } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { test } from "../fixtures.js";
import { Sandbox } from "../harness.js";
import { freshClone, newProject, readmeInstall } from "./steps.js";

describe.each(["this machine's npm", "npm 12"])("with %s", (npm) => {
  const env: NodeJS.ProcessEnv = {};

  if (npm === "npm 12") {
    let toolbox: Sandbox;
    afterAll(() => toolbox.close());
    beforeAll(async () => {
      toolbox = await Sandbox.open();
      const tools = newProject(toolbox, "tools");
      // npm 12 does not run on Node 20.
      await tools.run(`npm install npm@12 node-${process.platform}-${process.arch}@24`);
      env.PATH = tools.env.PATH = tools.path("node_modules/.bin") + delimiter + process.env.PATH;
      expect(await tools.run("node --version; npm --version")).toMatch(/^v24\..*\n12\./);
    });
  }

  test("a fresh clone starts, and stays clean", async ({ box }) => {
    const clone = await freshClone(box, env);
    await clone.expectClusterWorks("npm start --");
    expect(await clone.run("git status --porcelain")).toBe("");
  });

  test("the README's install works from a fresh clone", async ({ box }) => {
    const { install, start } = readmeInstall(await freshClone(box, env));
    const app = newProject(box, "app", env);
    await app.run(`${install}\nnpm ci`);
    await app.expectClusterWorks(start);
  });

  test("the README's install from a git URL works", async ({ box }) => {
    const clone = await freshClone(box, env);
    const [, setting] = /add `(\S+)` to the project's `.npmrc`/.exec(readFileSync(clone.path("README.md"), "utf8"));
    const app = newProject(box, "app", env);
    app.write(".npmrc", setting);
    await app.run(`npm install git+${pathToFileURL(clone.path(".git"))}`);
    await app.expectClusterWorks(readmeInstall(clone).start);
  });
});
