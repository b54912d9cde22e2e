import fs, { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { performance } from "node:perf_hooks";
import { expect, onTestFinished, test, vi } from "vitest";
import { RealFiles } from "../../src/storage/real-files.js";

test.runIf(process.platform === "linux")(
  "only small writes to a disk that has been quick hold the thread",
  async () => {
    const directory = mkdtempSync(join(tmpdir(), "ringlet-"));
    const files = new RealFiles(directory);
    const file = await files.create("file");
    let [now, stepMs] = [0, 0];
    vi.spyOn(performance, "now").mockImplementation(() => (now += stepMs));
    const onThread = vi.spyOn(fs, "writeSync");
    syncBuiltinESMExports();
    onTestFinished(async () => {
      vi.restoreAllMocks();
      syncBuiltinESMExports();
      await files.close();
      rmSync(directory, { recursive: true });
    });
    const write = (text) => new Promise((done) => file.write(Buffer.from(text), 0, done));
    const heldBy = async (count, text = "x") => {
      onThread.mockClear();
      for (let left = count; left > 0; left--) expect(await write(text)).toBeUndefined();
      return onThread.mock.calls.length;
    };
    expect(await heldBy(20, "small")).toBe(4);
    expect(readFileSync(join(directory, "file"), "utf8")).toBe("small");
    expect(await heldBy(2, "x".repeat(5000))).toBe(0);
    stepMs = 1;
    expect(await heldBy(20)).toBe(1);
    stepMs = 0;
    await heldBy(16);
    onThread.mockImplementationOnce(() => {
      throw new Error("ENOSPC");
    });
    expect(await write("x")).toMatchObject({ message: "ENOSPC" });
  },
);
