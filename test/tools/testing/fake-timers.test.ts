import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test, vi } from "vitest";
import { story } from "./fake-timers-story.js";

const SEEN = [2, 1, 7, 2, 2];
const urlOf = (path) => new URL(path, import.meta.url).href;
const [PACKAGE, TESTING] = ["../../../dist/index.js", "../../../dist/tools/testing/index.js"].map(urlOf);

test.each(["before", "after"])("all works under Vitest's fake timers, set %s the import", async (when) => {
  vi.resetModules();
  const fake = () => vi.useFakeTimers();
  if (when === "before") fake();
  const modules = [await import(PACKAGE), await import(TESTING)];
  expect(await story(...modules, when === "before" ? () => {} : fake, () => vi.useRealTimers())).toEqual(SEEN);
});

test.each(["before", "after"])("all works under Node's, set %s the import, and the process then ends", async (when) => {
  const script = `
    import { mock } from "node:test";
    import { story } from ${JSON.stringify(urlOf("fake-timers-story.js"))};
    const isBefore = ${when === "before"};
    const fake = () => mock.timers.enable();
    if (isBefore) fake();
    const modules = [await import(${JSON.stringify(PACKAGE)}), await import(${JSON.stringify(TESTING)})];
    console.log(JSON.stringify(await story(...modules, isBefore ? () => {} : fake, () => mock.timers.reset())));
  `;
  const flags = ["--input-type=module", "--eval", script];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 60_000, killSignal: "SIGKILL" });
  expect(JSON.parse(stdout)).toEqual(SEEN);
});
