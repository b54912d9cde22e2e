import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { expectRefusal, items, test } from "./fixtures.js";

test("a joiner that is told to leave exits with 0, and if started again, as the systemd unit will not repeat", async ({
  box,
}) => {
  await box.cluster(3);
  await box.ringlet("rebalance", "mode", "manual");
  await box.start(3, ["--join", box.address(0)]).prints("Serving");
  expect(await box.ringlet("leave", box.address(3))).toMatchObject({ code: 0 });
  expect(await box.peers[3].done).toMatchObject({ code: 0 });

  const unit = readFileSync(new URL("../../deploy/ringlet.service", import.meta.url), "utf8");
  const final = Number(/^RestartPreventExitStatus=(\d+)/m.exec(unit)?.[1]);
  expectRefusal(await box.start(3, ["--join", box.address(0)]).done, final, /removed.*empty directory/);
});

test("just after two of three peers die, remove names recover", async ({ box }) => {
  await box.cluster(3);
  await Promise.all([1, 2].map((peer) => box.peers[peer].kill()));
  expectRefusal(await box.ringlet("remove", box.address(1), "--yes"), 3, /ringlet recover/);
});

test("just after two of three peers die, recover brings the survivor back into service", async ({ box }) => {
  await box.cluster(3);
  await (await box.connect([0])).putMany(items("kept", 10), { w: 3 });
  await Promise.all([1, 2].map((peer) => box.peers[peer].kill()));
  expect(await box.ringlet("recover", "--yes")).toMatchObject({ code: 0 });
  expect(await box.ringlet("get", items("kept", 1)[0][0])).toMatchObject({ code: 0 });
});
