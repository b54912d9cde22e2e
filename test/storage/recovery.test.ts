import { expect, test } from "vitest";
import {
  EVERYTHING,
  fill,
  lossOfAll,
  plain,
  positionsIn,
  SMALL_LIMITS,
  simulatedStore,
  UNAVAILABLE,
} from "./fixtures.js";

async function storeWithThreeFrames() {
  const sim = await simulatedStore(1, { zerosAhead: 0 });
  const starts = [];
  for (const position of ["a", "b", "c"]) {
    starts.push(sim.journal().length);
    sim.store.apply(position, plain(1));
    await sim.sync();
  }
  return { sim, starts, file: sim.journal() };
}

test("any bad byte in the last frame is trimmed, and any before it is a loss", async () => {
  const { starts, file } = await storeWithThreeFrames();
  for (let at = 0; at < file.length; at++) {
    const { sim, file } = await storeWithThreeFrames();
    file.bytes[at] ^= 0x40;
    await sim.boot();
    const cause = `1.journal is damaged at offset ${starts.findLast((start) => start <= at)}`;
    if (at >= starts[2]) expect(positionsIn(sim.store)).toEqual(["a", "b"]);
    else expect(sim.store.damage.lost).toEqual(lossOfAll(cause));
  }
});

test("after a clean stop, damage to the last write is a loss too, however often the store restarts", async () => {
  const { sim, starts, file } = await storeWithThreeFrames();
  await sim.close();
  file.bytes[starts[2] + 20] ^= 1;
  for (const upMs of [0, 0, 1000, 0]) {
    await sim.boot();
    expect(sim.store.damage.lost).toEqual(lossOfAll("1.journal is damaged"));
    expect(() => sim.store.get("c")).toThrow(UNAVAILABLE);
    await sim.scheduler.advance(upMs);
    sim.disk.crash();
  }
  await sim.boot();
  const { damage } = sim.store;
  await sim.scheduler.finish(damage.settle().then((settled) => damage.regain(EVERYTHING, settled)));
  await sim.boot();
  expect([positionsIn(sim.store), sim.store.damage.findings.count]).toEqual([["a", "b"], 0]);
});

test("a frame with a good checksum and an impossible record is a loss, and no reason not to start", async () => {
  const sim = await simulatedStore(1);
  sim.store.apply("a", plain(1, "x".repeat(2 ** 20 + 1)));
  await sim.close();
  await sim.boot();
  expect(sim.store.damage.lost).toEqual(lossOfAll("1.journal is damaged at offset 0"));
});

test.each([1, 100])("a missing journal is a loss, after %i writes", async (count) => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await sim.scheduler.finish(sim.store.writeState("identity", Buffer.from("a")));
  await fill(sim, count);
  for (const [name] of sim.disk.named("journal")) sim.disk.files.delete(name);
  await sim.boot();
  expect(sim.store.damage.lost).toEqual(lossOfAll("journal is missing"));
});

test.each([0, 1])("so is either of the two that a flush has (%i)", async (which) => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  for (let i = 0; i < 20; i++) sim.store.apply(`k${i}`, plain(1));
  await sim.scheduler.until(() => sim.disk.named("sorted").length > 0);
  const [name] = sim.disk.named("journal")[which];
  sim.disk.files.delete(name);
  await sim.boot();
  expect(sim.store.damage.lost).toEqual(lossOfAll(`${name} is missing`));
});

test("a state whose first write was cut short is missed if it goes later", async () => {
  const sim = await simulatedStore(1);
  void sim.store.writeState("votes", Buffer.from("yes"));
  await sim.scheduler.until(() => sim.disk.files.has("votes.state") && sim.disk.files.has("votes.state.copy"));
  await sim.boot();
  expect(String(sim.store.readState("votes"))).toBe("yes");
  for (const copy of ["votes.state", "votes.state.copy"]) sim.disk.files.delete(copy);
  await sim.boot();
  expect(sim.store.damage.stateLoss).toContain("votes.state");
});

test("with both manifests gone all is lost, and the sorted files stay until it is regained", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 100);
  const sorted = sim.disk.named("sorted").map(([name]) => name);
  for (const copy of ["manifest", "manifest.copy"]) sim.disk.files.delete(copy);
  for (let boots = 0; boots < 2; boots++) {
    await sim.boot();
    await sim.scheduler.advance(30_000);
    expect(sim.store.damage.lost).toEqual(lossOfAll("manifest and its copy"));
    expect(sim.store.damage.stateLoss).toContain("manifest and its copy");
    expect(sorted.filter((name) => !sim.disk.files.has(name))).toEqual([]);
  }
  const { damage } = sim.store;
  await sim.scheduler.finish(damage.settle().then((settled) => damage.regain(EVERYTHING, settled)));
  await sim.scheduler.until(() => !sorted.some((name) => sim.disk.files.has(name)));
});

test("a store with a loss on record opens on a full disk, and serves the rest", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 100);
  sim.disk.named("sorted")[0][1].bytes[10] ^= 1;
  await sim.scheduler.finish(sim.store.verify().then(() => sim.store.damage.settle()));
  sim.disk.full = true;
  await sim.boot();
  expect([sim.store.damage.lost.length, sim.store.get("k1090")]).toEqual([1, plain(1)]);
});

test("a first start on a full disk fails with a reason, and the next one works", async () => {
  const sim = await simulatedStore(1);
  sim.disk.files.clear();
  sim.disk.full = true;
  await expect(sim.boot()).rejects.toThrow("free some space");
  sim.disk.full = false;
  await sim.boot();
  expect([sim.store.damage.lost, sim.store.damage.findings.count]).toEqual([[], 0]);
});
