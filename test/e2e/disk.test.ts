import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { expectStored, items, test } from "./fixtures.js";
import { BIN, type Sandbox, statusAt, until } from "./harness.js";

/** Finds where a value lies in a peer's journal. */
function inJournal(box: Sandbox, text: string) {
  const folder = join(box.path(0), "store");
  const path = readdirSync(folder)
    .map((name) => join(folder, name))
    .findLast((file) => file.endsWith(".journal") && readFileSync(file).includes(text)) as string;
  const bytes = readFileSync(path);
  return { path, bytes, at: bytes.indexOf(text) };
}

test("a full disk gives clear errors and no false acknowledgement, and the peer restarts unaided", async ({ box }) => {
  await box.cluster(2);
  const limited = [process.execPath, BIN, ...box.startFlags(2), "--join", box.address(0)];
  const full = box.spawn("sh", ["-c", 'ulimit -f 8192 && exec "$@"', "sh", ...limited]);
  await box.healthy([0, 1, 2]);

  const db = await box.connect([0], { retryFor: "100ms" });
  const acknowledged: [string, string][] = [];
  let failure: unknown;
  for (let n = 0; n < 400 && !failure; n++) {
    const entry: [string, string] = [`big:${n}`, String(n).padEnd(100_000, "x")];
    failure = await db.put(...entry, { w: 3 }).then(
      () => void acknowledged.push(entry),
      (error) => error,
    );
  }
  expect(acknowledged.length).toBeGreaterThan(0);
  expect(failure).toMatchObject({ code: "outcome-unknown", message: expect.stringMatching(/disk|EFBIG|too large/i) });
  await until("status names the disk", async () =>
    (await statusAt(box.address(0))).problems.some((problem) => problem.includes(`${box.address(2)} cannot write`)),
  );
  await db.putMany(items("meanwhile", 50));

  await box.start(3, ["--join", box.address(0)]).prints("Serving");
  expect(full.running).toBe(true);
  await full.kill();
  box.start(2);
  await box.healthy([0, 1, 2, 3]);
  await expectStored(await box.via(2), [...acknowledged, ...items("meanwhile", 50)], { r: 3 });
});

test("a lone peer with a full disk keeps all that it acknowledged", async ({ box }) => {
  const limited = [process.execPath, BIN, ...box.startFlags(0)];
  const full = await box.spawn("sh", ["-c", 'ulimit -f 8192 && exec "$@"', "sh", ...limited]).prints("Serving");
  const db = await box.connect([0], { retryFor: "100ms" });
  const entries = items("big", 200).map(([key, value]): [string, string] => [key, value.padEnd(100_000, "x")]);
  let stored = 0;
  const fill = async () => {
    for (; stored < entries.length; stored++) await db.put(...entries[stored]);
  };
  await expect(fill()).rejects.toThrow(/disk|EFBIG|too large/i);
  await full.kill();

  await box.start(0).prints("Serving");
  expect(stored).toBeGreaterThan(0);
  await expectStored(await box.via(0), entries.slice(0, stored));
});

test("a torn tail of the journal is trimmed", async ({ box }) => {
  await box.cluster(1);
  await (await box.via(0)).putMany(items("whole", 20));
  await box.peers[0].kill();
  const { path, bytes, at } = inJournal(box, "value 19 of whole");
  // The file may have been sized in advance, in which case its tail is where the zeros begin.
  const end = bytes.indexOf(Buffer.alloc(256), at);
  const torn = Buffer.from("half of a frame that was never synced");
  if (end < 0) appendFileSync(path, torn);
  else writeFileSync(path, bytes.fill(torn, end + 16, end + 16 + torn.length));

  await box.start(0).prints("Serving");
  await (await box.via(0)).put("after", "the tear");
  await box.peers[0].kill();
  await box.start(0).prints("Serving");
  await expectStored(await box.via(0), [...items("whole", 20), ["after", "the tear"]]);
});
