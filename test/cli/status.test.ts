import { afterAll, expect, test } from "vitest";
import { expectRefusal } from "../e2e/fixtures.js";
import { Sandbox } from "../e2e/harness.js";
import { sandbox } from "../server/peers.js";

const { start } = sandbox();
const box = await Sandbox.open();
afterAll(() => box.close());

test("status checks that a peer may be stopped, and its exit code says when requests fail", async () => {
  const first = await start();
  const status = (...args) => box.ringlet("status", "--peer", first.address, ...args);
  const mayStop = ({ address }, ...args) => status("--wait", "stoppable", "--member", address, ...args);
  const second = await start({ join: first.address });
  expect((await status("--wait", "healthy")).code).toBe(0);
  expectRefusal(await mayStop(second), 3, /may not be stopped.*takes three peers/);

  const third = await start({ join: first.address });
  expect(await mayStop(second)).toMatchObject({ code: 0, stdout: expect.stringMatching(/STOPPABLE\n.* yes\n/) });
  const mayStopHost = (host) => status("--wait", "stoppable", "--host", host);
  expectRefusal(await mayStopHost("127.0.0.1"), 3, /may not be stopped.*one at a time/);
  expectRefusal(await mayStopHost("10.9.9.9"), 2, /the hosts are localhost/);
  await third.close();
  expectRefusal(await mayStop(second, "--timeout", "300ms"), 3, /Not stoppable after 300ms.*is needed/);
  expect((await status()).code).toBe(0);
  await second.close();
  expect(await status()).toMatchObject({ code: 3, stdout: expect.stringMatching(/Requests are failing/) });

  expectRefusal(await status("--wait", "stoppable"), 2, /--member/);
  expectRefusal(await status("--member", first.address), 2, /--wait stoppable/);
  expectRefusal(await mayStop({ address: "nobody:1" }), 2, /nobody:1/);
});
