import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Conditions, LOOPBACK, PeerProxy } from "../../../src/tools/testing/proxy.js";

/** A connection from peer 0 to peer 1, and all that each end has heard. */
async function connection() {
  const conditions = new Conditions();
  const proxy = new PeerProxy(1, conditions);
  const server = createServer().listen(0, LOOPBACK);
  await once(server, "listening");
  proxy.port = (server.address() as AddressInfo).port;
  const near = connect(Number((await proxy.listen()).split(":")[1]), LOOPBACK);
  near.write("GET /from/0/path;");
  const [far] = (await once(server, "connection")) as [Socket];
  const heard = { near: "", far: "" };
  for (const [end, socket] of [
    ["near", near],
    ["far", far],
  ] as const) {
    socket
      .on("data", (bytes) => (heard[end] += bytes))
      .on("end", () => (heard[end] += "(end)"))
      .on("error", () => {});
  }
  onTestFinished(() => {
    proxy.close();
    server.close();
  });
  await expect.poll(() => heard.far).toBe("GET /path;");
  heard.far = "";
  return { conditions, near, far, heard };
}

test("a one-way cut holds bytes and the hang-up in silence, and delivers them on healing", async () => {
  const { conditions, near, far, heard } = await connection();
  conditions.cut(0, 1);
  near.end("held");
  for (const reply of ["a", "b"]) {
    far.write(reply);
    await expect.poll(() => heard.near).toContain(reply);
  }
  expect(heard).toEqual({ near: "ab", far: "" });
  conditions.heal();
  await expect.poll(() => heard.far).toBe("held(end)");
});

test("a slow link delays, and keeps the order when it heals", async () => {
  const { conditions, near, far, heard } = await connection();
  conditions.slow(1, 100);
  const sentAt = performance.now();
  near.write("first");
  await once(far, "data");
  expect(performance.now() - sentAt).toBeGreaterThanOrEqual(100);
  conditions.heal();
  near.write(" second");
  await expect.poll(() => heard.far).toBe("first second");
});
