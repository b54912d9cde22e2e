import { describe, expect, test } from "vitest";
import { damageable, fill, lostOn, rot, untilMended } from "./damage.js";
import { ABC, recordOn, untilHealthy } from "./stories.js";

const ITEMS = Array.from({ length: 200 }, (_, at): [string, unknown] => [`key-${at}`, { n: at }]);

const flip = (bytes: Buffer) => bytes.fill(bytes[bytes.length >> 2] ^ 4, bytes.length >> 2, (bytes.length >> 2) + 1);
const HARMS = {
  "a flipped bit": flip,
  "a zeroed page": (bytes: Buffer) => bytes.fill(0, 512, 2048),
  "a misplaced block": (bytes: Buffer) => bytes.copyWithin(0, 1024, 2048),
  "a cut": (bytes: Buffer) => bytes.subarray(0, bytes.length >> 2),
};

describe.each([
  ["quorum", {}],
  ["strong", { strong: true }],
])("a %s table", (_, options) => {
  async function filled(peers = ABC) {
    const sim = await damageable(1, peers);
    const db = await sim.client("x");
    await db.createTable("t", { ...options, partitioning: "fixed", ranges: 4 });
    await fill(sim, "t", ITEMS);
    return { sim, db };
  }

  describe.each(["running", "stopped"])("on a %s peer", (state) => {
    test.each(Object.entries(HARMS))("%s is never served or spread, and is mended unasked", async (_, harm) => {
      const { sim, db } = await filled();
      const before = ITEMS.map(([key]) => recordOn(sim, "a", key, "t"));
      if (state === "stopped") sim.crash("b");
      for (const [, file] of sim.machine("b").disk.named("sorted")) file.damage(harm);
      if (state === "stopped") await sim.run(sim.restart("b").started);
      const checked = sim.parts("b").store.verify();
      for (const [key, value] of ITEMS) expect(await sim.via("b").table("t").get(key)).toMatchObject({ value });
      await sim.run(checked);
      await untilMended(sim);
      await untilHealthy(sim, db);
      expect(sim.machine("b").peer.member.repair.mender.report().mended).toBeGreaterThan(0);
      for (const [at, [key]] of ITEMS.entries()) {
        const copies = ABC.map((name) => recordOn(sim, name, key, "t"));
        expect(copies).toEqual([copies[0], copies[0], copies[0]]);
        if (!options.strong) expect(copies[0]).toEqual(before[at]);
      }
    });
  });

  test("a damaged journal loses everything, and all of it comes back", async () => {
    const { sim, db } = await filled();
    await db.table("t").put("recent", 1);
    await sim.run(sim.parts("b").store.close());
    sim.crash("b");
    for (const [, file] of sim.machine("b").disk.named("journal")) file.damage((bytes) => bytes.fill(0));
    await sim.run(sim.restart("b").started);
    await untilMended(sim);
    await untilHealthy(sim, db);
    expect(sim.parts("b").store.damage.findings.count).toBe(1);
    for (const key of ["recent", ...ITEMS.map(([key]) => key)]) expect(recordOn(sim, "b", key, "t")).toBeDefined();
  });

  test("three peers that are damaged in different places, even of one range, mend each other", async () => {
    const { sim, db } = await filled();
    const inOrder = ITEMS.map(([key]) => sim.position(key, "t")).sort();
    for (const [at, name] of ABC.entries()) rot(sim, name, inOrder[at * 15]);
    for (const [at, name] of ABC.entries()) expect(() => sim.parts(name).store.get(inOrder[at * 15])).toThrow();
    expect(ABC.map((name) => lostOn(sim, name).length)).toEqual([1, 1, 1]);
    for (const [key, value] of ITEMS) expect(await db.table("t").get(key)).toMatchObject({ value });
    await untilMended(sim);
    await untilHealthy(sim, db);
  });
});
