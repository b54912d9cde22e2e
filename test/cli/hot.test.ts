import { afterAll, beforeAll, expect, test } from "vitest";
import { connect } from "../../src/client/index.js";
import { expectRefusal } from "../e2e/fixtures.js";
import { Sandbox } from "../e2e/harness.js";

let box: Sandbox;
beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(1);
});
afterAll(() => box.close());

test("hot names a hot item, and keeps its key from driving the terminal", async () => {
  expect((await box.ringlet("hot")).stdout).toMatch(/no requests/);
  const db = await connect(box.address(0));
  await db.getMany(Array(5000).fill("star\x1b[2J"));
  await db.close();
  const { stdout } = await box.ringlet("hot");
  expect(stdout).toContain('Hot item "star\\u001b[2J" in default');
  expect(stdout).toContain("No ring divides one item's writes");
});

test("split begins a range inside a tenant", async () => {
  await box.ringlet("table", "create", "tasks", "--sort", "number");
  const split = (...args) => box.ringlet("split", "acme", "--table", "tasks", ...args);
  expect(JSON.parse((await split("--sort", "7", "--json")).stdout).fromKey).toEqual({ key: "acme", sort: 7 });
  expectRefusal(await split("--sort", "seven"), 2, /must be a number/);
});

test("compare reads standard input, and refuses a file that is not there", async () => {
  const { stdout } = await box.launch(["compare", "-", "--peers", "2", "--json"], { input: "a,3\nb,1\n" }).done;
  const rows = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(rows[2]).toMatchObject({ strategy: "key range", keys: 2, peers: 2, keySkew: 1, requestSkew: 1.5 });
  expectRefusal(await box.ringlet("compare", "missing.txt"), 2, /Cannot read missing.txt/);
});
