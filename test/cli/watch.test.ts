import { afterAll, expect, test } from "vitest";
import { expectRefusal } from "../e2e/fixtures.js";
import { Sandbox } from "../e2e/harness.js";

const box = await Sandbox.open();
afterAll(() => box.close());
await box.cluster(1);

test("watch prints a line for each state, keeps values from driving the terminal, and ends on Ctrl-C", async () => {
  const db = await box.connect([0]);
  const plain = await box.launch(["watch", "k"]).prints("(absent)");
  await db.put("k", "two\nlines\x9b2J");
  await plain.prints("lines");
  const json = await box.launch(["watch", "k", "--json"]).prints("lines");
  expect(JSON.parse(json.stdout)).toMatchObject({ key: "k", kind: "text", value: "two\nlines\x9b2J" });
  expect((await box.ringlet("status")).stdout).toContain("2 watchers");
  expect(await plain.kill("SIGINT")).toMatchObject({ code: 0, stdout: '(absent)\n"two\\nlines\\u009b2J"\n' });

  json.child.stdout.destroy();
  await db.put("k", 3);
  expect(await json.done).toMatchObject({ code: 0, stderr: "" });
  const missing = await box.ringlet("watch", "k", "--table", "none");
  expectRefusal(missing, (await box.ringlet("get", "k", "--table", "none")).code, /no table "none"/);
});

test("changes prints a line for each, with a cursor to resume by", async () => {
  expect((await box.ringlet("table", "create", "t", "--strong", "--changes", "1h")).stdout).toContain("kept for 1h");
  const table = (await box.connect([0])).table("t");
  await table.put("k", "two\nlines\x9b2J");
  await table.delete("k");
  const plain = await box.launch(["changes", "--table", "t", "--from", "start"]).prints("delete");
  const { code, stdout } = await plain.kill("SIGINT");
  expect([code, stdout.replace(/^\S+ /gm, "")]).toEqual([0, 'put "k" "two\\nlines\\u009b2J"\ndelete "k"\n']);
  const resume = ["changes", "--table", "t", "--cursor", stdout.split(" ")[0]];
  const json = await box.launch([...resume, "--json"]).prints("delete");
  expect(JSON.parse(json.stdout)).toMatchObject({ type: "delete", key: "k", previous: "two\nlines\x9b2J" });
  await json.kill("SIGINT");
  expect((await box.ringlet("status")).stdout).toMatch(/CHANGES OF.*\nt +1h +4 /);
  await box.ringlet("table", "alter", "t", "--no-changes");
  expectRefusal(await box.ringlet(...resume), 3, /log has ended/);
});
