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
