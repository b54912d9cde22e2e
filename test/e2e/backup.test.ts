import { expect } from "vitest";
import { backUp } from "../../src/tools/transfer/backup.js";
import { items, test } from "./fixtures.js";

test("a backup holds one moment, while every item is rewritten and the peer that serves it is killed", async ({
  box,
}) => {
  await box.cluster(3);
  // Its one seed is the peer that it asks first.
  const db = await box.connect([0]);
  const then = items("k", 3000);
  const tables = [db, await db.createTable("strong", { strong: true })];
  for (const table of tables) await table.putMany(then);

  let file = "";
  let pieces = 0;
  const write = async (text: string) => {
    file += text;
    if (++pieces !== 3) return;
    await box.peers[0].kill();
    for (const table of tables) await table.putMany([...then, ["new"]].map(([key]) => [key, "now"]));
  };
  expect(await backUp(db, write, () => {})).toMatchObject({ items: 6000, tables: 2 });
  expect(pieces).toBeGreaterThan(6);
  expect(file).not.toContain('"now"');

  const command = (...flags: string[]) => box.ringlet("backup", "-", "--peer", box.address(1), ...flags);
  const [cut, listed] = [await command(), await command("--no-snapshot")];
  expect(cut.stderr).toMatch(/Backed up 6,002 items of 2 tables to standard output, as of \d{4}-.*Z\. SHA-256 \w+\n$/);
  expect(listed.stderr).toContain("This backup is not a snapshot");
  const body = ({ stdout }: typeof cut) => stdout.split("\n").slice(1, -2);
  expect(body(cut)).toEqual(body(listed));
});
