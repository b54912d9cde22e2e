import { afterAll, beforeAll, expect, test } from "vitest";
import { expectRefusal } from "./fixtures.js";
import { Sandbox, until } from "./harness.js";

const ALL = [0, 1, 2];
let box: Sandbox;
beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(3);
  await (await box.connect(ALL)).createTable("stock", { strong: true });
});
afterAll(() => box.close());

const ringlet = (...args: string[]) => box.ringlet(...args, "--table", "stock");

test("256 callers sell each unit once and no more, while each peer in turn is killed", async () => {
  const stock = (await box.connect(ALL, { timeout: "60s", retryFor: "60s" })).table("stock");

  await stock.put("guitar", { left: 1e9 });
  const tickets: number[] = [];
  const caller = async () => {
    for (;;) {
      const { value } = await stock.patch("guitar", { add: { left: -1, sold: 1 } }, { if: { left: { gte: 1 } } });
      tickets.push(value.sold);
    }
  };
  const ends = Promise.all(Array.from({ length: 256 }, () => caller().catch(({ code }) => code)));
  for (const victim of ALL) {
    const before = tickets.length;
    await until("sales flow", () => tickets.length > before + 500);
    await box.peers[victim].kill();
    const atKill = tickets.length;
    await until("sales resume", () => tickets.length > atKill + 500);
    box.start(victim);
    await box.healthy(ALL);
  }
  // The last 2,000 go while one more peer dies.
  const supplied = (await stock.patch("guitar", { set: { left: 2000 } })).value.sold + 2000;
  await box.peers[0].kill();
  expect(new Set(await ends)).toEqual(new Set(["condition-failed"]));
  expect((await stock.get("guitar")).value).toEqual({ left: 0, sold: supplied });
  expect([tickets.length, new Set(tickets).size]).toEqual([supplied, supplied]);
  box.start(0);
  await box.healthy(ALL);
});

test("the command line patches, with conditions and bounds", async () => {
  const made = await ringlet("patch", "doc", '{"set": {"id": 9007199254740993}, "add": {"n": 1}}', "--upsert");
  expect(made.stdout).toBe('{"id":9007199254740993,"n":1}\n');
  expect((await ringlet("patch", "doc", '{"id": null}', "--merge", "--if", "n>=1")).stdout).toBe('{"n":1}\n');
  expectRefusal(await ringlet("delete", "doc", "--if", "n=2", "--if", "n=1"), 1, /does not meet/);
  expectRefusal(await ringlet("touch", "none", "--ttl", "1h"), 1, /no key/);
  expectRefusal(await ringlet("increment", "seats", "-1", "--min", "0", "--initial-ttl", "1h"), 1, /below the min/);
});

test("ringlet lock gives its program the fence, ends with its status, and ends it if the lock is lost", async () => {
  const locked = (script: string, ...flags: string[]) =>
    box.launch(["lock", "job", ...flags, "--", "sh", "-c", script]);
  expect(await locked("echo $RINGLET_FENCE; exit 7").done).toMatchObject({
    code: 7,
    stdout: expect.stringMatching(/^\d+\n$/),
  });
  const holder = await locked("echo held; exec sleep 60", "--ttl", "6s").prints("held");
  expectRefusal(await locked("echo second", "--no-wait").done, 1, /Another holder/);
  await (await box.connect(ALL)).table("ringlet-locks").delete("job");
  expect(await holder.done).toMatchObject({ code: 3, stderr: expect.stringMatching(/lock was lost/) });
});
