import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { expectRefusal } from "../e2e/fixtures.js";
import { Sandbox } from "../e2e/harness.js";

let box: Sandbox;

beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(1);
});
afterAll(() => box.close());

test("an index on a column that import lowercased says that it matches nothing, and why", async () => {
  writeFileSync(box.path("people.csv"), "id,customerEmail\n1,a@example.com\n");
  const imported = await box.ringlet("import", "people.csv");
  const hint = /customerEmail .* matches no item.*"customeremail"/;
  expect((await box.ringlet("index", "create", "customerEmail")).stderr).toMatch(hint);
  expect((await box.ringlet("index", "list")).stderr).toMatch(hint);
  expect(imported.stderr).toMatch(/"customerEmail" as "customeremail".*--keep-case/);

  expect(await box.ringlet("import", "people.csv", "--keep-case")).toMatchObject({ code: 0, stderr: "" });
  expect((await box.ringlet("find", "customerEmail=a@example.com")).stdout).toContain("a@example.com");
  expect(await box.ringlet("index", "list")).toMatchObject({
    stdout: expect.stringMatching(/built +1 +0/),
    stderr: "",
  });
});

test("a file's options reach the import, and its CSV export makes the same table", async () => {
  const db = await box.connect([0]);
  const first = await db.createTable("first", { sort: "number" });
  await db.createTable("second", { sort: "number" });
  writeFileSync(box.path("rows.tsv"), "at\tname\tsize\n=a\t-1,5\ttwo\\nlines\tNULL\n");
  const options = "--key id --sort at --row-names id --quoting backslash --null NULL --decimal comma".split(" ");
  expectRefusal(await box.ringlet("import", "rows.tsv", "--table", "first", "--row-names", "id"), 2, /--sort/);
  await box.ringlet("import", "rows.tsv", "--table", "first", ...options);
  expect((await first.get(["=a", -1.5]))?.value).toEqual({ id: "=a", at: "-1,5", name: "two\nlines", size: null });

  writeFileSync(box.path("first.csv"), (await box.ringlet("export", "--table", "first", "--format", "csv")).stdout);
  await box.ringlet("import", "first.csv", "--table", "second");
  const exported = async (table) => (await box.ringlet("export", "--table", table)).stdout;
  expect(await exported("second")).toBe(await exported("first"));
});
