import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { expectRefusal } from "../e2e/fixtures.js";
import { BIN, Sandbox } from "../e2e/harness.js";

let box: Sandbox;
beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(1);
});
afterAll(() => box.close());

const ringlet = (...args: string[]) => box.ringlet(...args);
const json = async (...args: string[]) => JSON.parse((await ringlet(...args, "--json")).stdout);
const shell = (script: string) => box.spawn("bash", ["-o", "pipefail", "-c", script, process.execPath, BIN]).done;

test("a value of the largest size goes through pipes byte for byte, and a reader may stop early", async () => {
  const input = randomBytes(2 ** 20);
  expect(await box.launch(["put", "blob"], { input }).done).toMatchObject({ code: 0, stdout: "", stderr: "" });
  expect((await shell('"$0" "$1" get blob | cat')).bytes.equals(input)).toBe(true);
  expect(await shell('"$0" "$1" get blob | head -c 1 >/dev/null')).toMatchObject({ code: 0, stderr: "" });
  expectRefusal(await shell('"$0" "$1" put blob </dev/zero'), 2, /1 MiB/);
  expect(await json("get", "blob")).toMatchObject({ kind: "binary", value: input.toString("base64") });
});

test("--json gives a value's kind, and its JSON on one line with every digit", async () => {
  const { version } = await json("put", "order", '{\n"id": 12345678901234567890}', "--ttl", "1h");
  const { stdout } = await ringlet("get", "order", "--json");
  expect(stdout).toMatch(/^.*"id": 12345678901234567890.*\n$/);
  expect(JSON.parse(stdout)).toMatchObject({ key: "order", kind: "json", version, expiresAt: expect.any(String) });
  await ringlet("put", "pin", "1234", "--type", "text");
  expect(await json("get", "pin")).toMatchObject({ kind: "text", value: "1234" });
});

test("exit codes tell an absent key from wrong usage and from trouble", async () => {
  await ringlet("put", "gone", "soon");
  expect((await ringlet("delete", "gone")).code).toBe(0);
  expectRefusal(await ringlet("get", "gone"), 1, /no key "gone"/);
  expectRefusal(await ringlet("put", "gone", "{", "--type", "json"), 2, /not valid JSON/);
  expectRefusal(await ringlet("put", "gone", "v", "--ttl", "30"), 2, /unit/);
  expectRefusal(await ringlet("put", "gone", "v", "--after", ""), 2, /empty/);
  expectRefusal(await ringlet("put", "gone", "two", "words"), 2, /too many arguments/);
  expectRefusal(await ringlet("put", "gone", "v", "--if-absent"), 2, /strong/);
  expectRefusal(await ringlet("put", "k".repeat(2049), "v"), 2, /2,048/);
  expectRefusal(await ringlet("get", "gone", "--table", "typo"), 3, /typo/);
  expectRefusal(await ringlet("get", "gone", "--peer", box.address(9)), 3, /Is a cluster running/);
  const absent = await ringlet("get", "gone", "--json");
  expect([absent.code, JSON.parse(absent.stderr).error.code]).toEqual([1, "not-found"]);
});

test("a conflict is shown with the version that resolves it", async () => {
  const { version } = await json("get", "cart");
  await ringlet("put", "cart", "figs", "--after", version);
  await ringlet("put", "cart", "plums\x1b[2J", "--after", version);
  const conflict = await ringlet("get", "cart");
  expectRefusal(conflict, 3, /"figs"/);
  expect(conflict.stderr).toContain('"plums\\u001b[2J"');
  expect(conflict.stdout).toBe("");
  expect((await json("get", "cart")).values.sort()).toEqual(["figs", "plums\x1b[2J"]);

  await ringlet("put", "cart", "both", "--after", /--after (\S+)/.exec(conflict.stderr)?.[1] ?? "");
  expect((await ringlet("get", "cart")).stdout).toBe("both");
});

test("users' text cannot drive the terminal", async () => {
  const text = "a\x1b]0;title\x07\x9b2J\u202e";
  await ringlet("table", "create", "split", "--split-at", text);
  const commands = [["where", text], ["get", text], [text], ["table", "show", "split"], ["where", text, "--json"]];
  for (const command of commands) {
    const { stdout, stderr } = await ringlet(...command);
    expect(stdout + stderr).toContain("title");
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect((await json("where", text)).key).toBe(text);
});

test("tables are created, altered, listed, and dropped only with consent", async () => {
  const created = await json("table", "create", "carts", "--sloppy", "--partitioning", "fixed", "--ranges", "8");
  expect(created).toMatchObject({ name: "carts", sloppy: true, ranges: 8 });
  expect(await json("table", "alter", "carts", "--r", "1")).toMatchObject({ r: 1, sloppy: true });
  expect(await json("table", "alter", "carts", "--no-sloppy")).toMatchObject({ r: 1, sloppy: false });
  expectRefusal(await ringlet("table", "alter", "carts"), 2, /Say what to change/);
  expect((await ringlet("ring", "--table", "carts", "--json")).stdout.trim().split("\n")).toHaveLength(8);

  expectRefusal(await ringlet("table", "drop", "carts"), 2, /destroys table "carts"[\s\S]*--yes/);
  expect((await ringlet("table", "list")).stdout).toMatch(/^carts +quorum +hashed +3 +1 +2 +fixed +8$/m);
  expect((await ringlet("table", "drop", "carts", "--yes")).code).toBe(0);
  expectRefusal(await ringlet("table", "show", "carts"), 3, /carts/);
});

test("a strong table checks conditions and counts", async () => {
  await ringlet("table", "create", "names", "--strong");
  const names = (...args: string[]) => ringlet(...args, "--table", "names");
  const { version } = await json("put", "ada", "1", "--if-absent", "--table", "names");
  expect((await names("put", "ada", "2", "--if-absent")).code).toBe(1);
  expect((await names("put", "ada", "10", "--if-version", version)).code).toBe(0);
  expect((await names("delete", "ada", "--if-version", version)).code).toBe(1);
  expect((await names("increment", "ada")).stdout).toBe("11\n");
  expect((await names("increment", "ada", "-5")).stdout).toBe("6\n");
  expectRefusal(await names("increment", "ada", "1.5"), 2, /whole number/);
  expect((await names("get", "ada")).stdout).toBe("6");
});

test("status waits for a cluster that is not up yet, but not for ever", async () => {
  const wait = ["status", "--wait", "healthy", "--peer", box.address(5)];
  expectRefusal(await ringlet(...wait, "--timeout", "200ms"), 3, /Not healthy after 200ms/);
  const waiting = ringlet(...wait);
  box.start(5);
  expect((await waiting).stdout).toMatch(new RegExp(`is healthy[^]*${box.address(5)} +alive`));
});

test("get loads no native module", async () => {
  await ringlet("put", "light", "quick");
  const watch = "process.dlopen = (_, path) => { console.error(path); throw new Error(path); };";
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(watch)}` };
  expect(await box.launch(["get", "light"], { env }).done).toMatchObject({ stdout: "quick", stderr: "" });
});
