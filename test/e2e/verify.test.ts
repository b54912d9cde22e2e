import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { damageAt, filesOf, stopFlushed } from "./damage.js";
import { expectRefusal, items, test } from "./fixtures.js";

test("verify tells a sound cluster from a damaged one, and from one that it could not check", async ({ box }) => {
  await box.cluster(3);
  await (await box.via(0)).putMany(items("kept", 1000), { w: 3 });
  await stopFlushed(box, 2);
  await box.seesDead(0, 2);
  const incomplete = await box.ringlet("verify");
  expect(incomplete.code).toBe(3);
  expect(incomplete.stdout).toContain(`${box.address(0)} is sound`);
  expect(incomplete.stdout).toContain(`${box.address(2)} was not checked`);

  await box.start(2).prints("Serving");
  await box.healthy([0, 1, 2]);
  expect((await box.ringlet("verify")).code).toBe(0);
  const path = damageAt(box, 2, "value 77 of kept");
  const damaged = await box.ringlet("verify", "--json");
  expect(damaged.code).toBe(1);
  const { result, peers } = JSON.parse(damaged.stdout);
  expect(result).toBe("damaged");
  expect(peers.filter(({ fileCount }) => fileCount > 0)).toMatchObject([
    { peer: box.address(2), files: [{ path }], lost: [{ table: "default", spans: 1 }] },
  ]);
});

test("verify --dir names each damaged file of a stopped peer, and changes none", async ({ box }) => {
  const verify = () => box.ringlet("verify", "--dir", box.path(0));
  await box.cluster(1);
  await (await box.via(0)).putMany(items("kept", 1000));
  expectRefusal(await verify(), 3, /A peer is running/);
  await stopFlushed(box, 0);
  expect(await verify()).toMatchObject({ code: 0, stdout: expect.stringContaining("is sound") });

  const [copy] = filesOf(box, 0, "manifest.copy");
  rmSync(copy);
  expect(await verify()).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/manifest\.copy.*\n.*No item is lost/),
  });

  const path = damageAt(box, 0, "value 77 of kept");
  const contents = () => filesOf(box, 0).map((file) => [file, readFileSync(file, "base64")]);
  const before = contents();
  const { code, stdout } = await verify();
  expect(code).toBe(1);
  for (const text of [path, copy, '1 span of table "default"', "Once it is started"]) expect(stdout).toContain(text);
  expect(contents()).toEqual(before);
});

test("verify --dir refuses a directory that it cannot judge", async ({ box }) => {
  expectRefusal(await box.ringlet("verify", "--dir", box.path("absent")), 2, /No peer's data/);
  mkdirSync(box.path("old"));
  writeFileSync(join(box.path("old"), "ringlet-format"), "1\n");
  expectRefusal(await box.ringlet("verify", "--dir", box.path("old")), 3, /format 1.*no checksums/);
});
