import { cpSync, rmSync, statSync, truncateSync } from "node:fs";
import { expect } from "vitest";
import { bytesOf, damageAt, filesOf, stopFlushed, zeroPage } from "./damage.js";
import { expectStored, items, test } from "./fixtures.js";
import { type Sandbox, statusAt, until } from "./harness.js";

const ALL = [0, 1, 2];
const ENTRIES = items("kept", 3000);

async function filled(box: Sandbox, size = 3) {
  await box.cluster(size);
  const db = await box.connect(ALL.slice(0, size));
  await db.putMany(ENTRIES, { w: size });
  return db;
}

/** Finds the damage that no read has met, and waits until there is none. */
async function expectMended(box: Sandbox) {
  const db = await box.connect(ALL);
  await until("every file is sound", async () => (await db.verify()).result === "sound");
  await box.healthy(ALL);
  const { members } = await db.status();
  expect(members.map((member) => member.items)).toEqual(ALL.map(() => members[0].items));
  await expectStored(db, ENTRIES, { r: 3 });
}

test("two peers that are damaged in different places mend each other", async ({ box }) => {
  await filled(box);
  for (const peer of [1, 2]) await stopFlushed(box, peer);
  const paths = [damageAt(box, 1, "value 77 of kept"), damageAt(box, 2, "value 1500 of kept")];
  await Promise.all([1, 2].map((peer) => box.start(peer).prints("Serving")));
  await expectMended(box);
  const { stdout } = await box.ringlet("status");
  for (const path of paths) expect(stdout).toContain(path);
});

test("with a single copy, damaged keys fail and the rest serve, until recover gives them up", async ({ box }) => {
  await filled(box, 1);
  await stopFlushed(box, 0);
  const path = damageAt(box, 0, "value 77 of kept");
  await box.start(0).prints("Serving");

  const refused = await box.ringlet("get", "kept:77");
  expect(refused).toMatchObject({ code: 3, stdout: "", stderr: expect.stringMatching(/damaged.*recover/) });
  expect((await box.ringlet("get", "kept:1500")).stdout).toBe("value 1500 of kept");
  const status = await box.ringlet("status");
  expect(status).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/lost its copy of 1 span of table "default"/),
  });
  expect(status.stdout).toContain(path);
  expect((await fetch(`http://${box.address(0)}/v1/ready`)).status).toBe(200);
  expect(await (await fetch(`http://${box.address(0)}/metrics`)).text()).toMatch(/^ringlet_lost_spans 1$/m);

  expect(await box.ringlet("recover", "--yes")).toMatchObject({ code: 0 });
  await box.healthy([0]);
  const found = await (await box.via(0)).getMany(ENTRIES.map(([key]) => key));
  const gone = ENTRIES.filter(([, value], at) => found[at]?.value !== value);
  expect(gone.map(([key]) => key)).toContain("kept:77");
  expect(gone.length).toBeLessThan(100);
  expect(found.filter((item) => item === undefined)).toHaveLength(gone.length);
  expect((await box.ringlet("verify")).code).toBe(0);
});

test("a lone peer with a damaged journal starts, serves nothing, and is not ready", async ({ box }) => {
  await filled(box, 1);
  await box.peers[0].kill("SIGTERM");
  const path = damageAt(box, 0, "value 77 of kept", undefined, ".journal");
  await box.start(0).prints("Serving");
  expect(box.peers[0].stdout).toContain(`${path} is damaged`);
  await expect((await box.connect([0], { retryFor: "100ms" })).get("kept:2999")).rejects.toThrow(/damaged/);
  const ready = await fetch(`http://${box.address(0)}/v1/ready`);
  expect([ready.status, await ready.text()]).toEqual([503, expect.stringContaining("damage")]);
});

// These mostly wait for the peers' own timers, so they run together.
test.concurrent("a flipped bit, a zeroed page, a short file and a missing one are each named, never served, and mended", async ({
  box,
}) => {
  const db = await filled(box);
  const largest = () => filesOf(box, 2, ".sorted").sort((a, b) => statSync(b).size - statSync(a).size)[0];
  const toLargest = (harm: (path: string) => void) => () => {
    const path = largest();
    harm(path);
    return path;
  };
  const harms = [
    () => damageAt(box, 2, "value 77 of kept"),
    () => damageAt(box, 2, "value 1500 of kept", zeroPage),
    toLargest((path) => truncateSync(path, statSync(path).size >> 1)),
    toLargest((path) => rmSync(path)),
  ];
  for (const harm of harms) {
    await stopFlushed(box, 2);
    const path = harm();
    await box.start(2).prints("Serving");
    await expectStored(await box.via(2), ENTRIES);
    await expectMended(box);
    expect(box.peers[2].stdout).toMatch(new RegExp(`"level":"error".*${path}`));
    expect((await db.status()).notices).toEqual([expect.stringContaining(path)]);
  }
});

test.concurrent("a directory that is put back from before a purge revives nothing", async ({ box }) => {
  const db = await filled(box);
  const doomed = items("doomed", 3000);
  await db.putMany(doomed, { w: 3 });
  const counters = await db.createTable("counters", { strong: true });
  await counters.increment("n");
  await box.peers[2].kill("SIGTERM");
  cpSync(box.path(2), box.path("copy"), { recursive: true, filter: (path) => !statSync(path).isSocket() });
  await box.start(2).prints("Serving");
  await box.healthy(ALL);

  await Promise.all(doomed.map(([key]) => db.delete(key)));
  for (let n = 0; n < 5; n++) await counters.increment("n");
  const isPurged = async () => (await statusAt(box.address(0))).members.every(({ repair }) => repair?.unpurged === 0);
  await until("the deleted items are purged", isPurged, 250);
  await box.peers[2].kill();
  rmSync(box.path(2), { recursive: true });
  cpSync(box.path("copy"), box.path(2), { recursive: true });
  await box.start(2).prints("put back in time");

  await expectMended(box);
  await db.repair();
  expect(
    (
      await db.getMany(
        doomed.map(([key]) => key),
        { r: 3 },
      )
    ).filter(Boolean),
  ).toEqual([]);
  expect(await (await box.via(2)).table("counters").increment("n")).toBe(7);
});

test.concurrent("a dropped table gives its space back", async ({ box }) => {
  const db = await filled(box, 1);
  const big = await db.createTable("big");
  for (const [key] of items("big", 200)) await big.put(key, Buffer.alloc(100_000, key));
  await stopFlushed(box, 0);
  await box.start(0).prints("Serving");
  expect(bytesOf(box, 0)).toBeGreaterThan(20_000_000);
  expect((await box.ringlet("table", "drop", "big", "--yes")).code).toBe(0);
  await until("the directory shrinks", () => bytesOf(box, 0) < 2_000_000, 250);
  await expectStored(db, ENTRIES);
});
