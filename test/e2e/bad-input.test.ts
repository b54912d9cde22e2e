import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { expectRefusal, expectStored, items, test } from "./fixtures.js";

test("a peer names what is wrong with a request, stays up and loses nothing", async ({ box }) => {
  await box.cluster(1);
  const db = await box.via(0);
  await db.putMany(items("kept", 20));
  const url = `http://${box.address(0)}/v1/kv/default/`;
  const put = async (path: string, body: string, headers = {}) => {
    const response = await fetch(url + path, { method: "PUT", body, headers });
    return [response.status, (await response.json()).error.message];
  };
  expect(await put("k".repeat(2049), "v")).toEqual([413, expect.stringContaining("2,048")]);
  expect(await put("kept:0", "v".repeat(2 ** 20 + 1))).toEqual([413, expect.stringContaining("1 MiB")]);
  expect(await put("kept:0", "{", { "content-type": "application/json" })).toEqual([
    400,
    expect.stringMatching("JSON"),
  ]);
  expect(await put("kept:0?tll=1s", "v")).toEqual([400, expect.stringContaining("tll")]);
  expect(await put("kept:0", "v", { origin: "http://example.com" })).toEqual([401, expect.stringMatching(/origin/i)]);
  const [foreignHost] = await once(get(`${url}kept:0`, { headers: { host: "example.com" } }), "response");
  expect(foreignHost.resume().statusCode).toBe(401);

  const socket = new WebSocket(`ws://${box.address(0)}/v1/ws/client`);
  await once(socket, "open");
  socket.send(Buffer.from([0xdf, 0xff, 0xff, 0xff, 0xff, 0xc1]));
  const [[refusal]] = await Promise.all([once(socket, "message"), once(socket, "close")]);
  expect(String(refusal)).toMatch(/malformed|MessagePack/i);

  await expectStored(db, items("kept", 20));
  expect(await box.peers[0].kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" });
});

test("start names what keeps it from starting, and touches nothing", async ({ box }) => {
  await box.cluster(1);
  const start = (...flags: string[]) => box.start(1, flags).done;
  expectRefusal(await start("--port", box.port(0)), 3, new RegExp(`${box.port(0)}.*in use`));
  expectRefusal(await start("--host", "0.0.0.0"), 2, /loopback/);
  expectRefusal(await start("--weight", "0"), 2, /--weight.*above zero/);
  expectRefusal(await start("--join", "no such host"), 2, /not an address/);
  expectRefusal(await start("--jion", box.address(0)), 2, /unknown option '--jion'/);
  expectRefusal(await box.start(1, [], { env: { RINGLET_JOIN: "" } }).done, 2, /RINGLET_JOIN.*empty/);
  expectRefusal(await box.ringlet("start"), 2, /--dir/);

  mkdirSync(box.path(1));
  writeFileSync(`${box.path(1)}/ringlet-format`, "99\n");
  expectRefusal(await start(), 3, /format 99, newer.*upgrade/);
  expect(readdirSync(box.path(1))).toEqual(["ringlet-format"]);
});
