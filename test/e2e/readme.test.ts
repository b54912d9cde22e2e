import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { test } from "./fixtures.js";
import { ROOT } from "./harness.js";

const blocks = (language: string) =>
  Array.from(readFileSync(join(ROOT, "README.md"), "utf8").matchAll(/```(\w+)\n(.*?)```/gs))
    .filter((match) => match[1] === language)
    .map((match) => match[2]);

// `npm start` and the install are run from a fresh clone by `npm run test:install`.
test("the README's commands and program do what it says", async ({ box }) => {
  await box.up();
  const onOurPorts = (text: string) => text.replace(/127\.0\.0\.1:710(\d)/g, (_, peer) => box.address(Number(peer)));

  const [start, commands, _install, ...others] = blocks("sh");
  expect([start.split(/ +#/)[0], others]).toEqual(["npm start", []]);
  const shell = await box.spawn("bash", ["-ec", onOurPorts(commands)], { cwd: ROOT }).done;
  expect([shell.code, shell.stdout]).toEqual([0, expect.stringMatching(/hellohello.*alive/s)]);

  for (const program of blocks("js")) {
    const promised = Array.from(program.matchAll(/ \/\/ (.*)/g), ([, output]) => `${output}\n`);
    const { stdout, stderr } = await box.spawn(process.execPath, ["--input-type=module"], {
      cwd: ROOT,
      input: onOurPorts(program),
    }).done;
    expect([stderr, stdout]).toEqual(["", promised.join("")]);
  }
});
