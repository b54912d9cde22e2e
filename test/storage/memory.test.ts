import { expect, onTestFinished, test } from "vitest";
import { Writer } from "../../src/base/bytes.js";
import { allocate, free } from "../../src/storage/memory.js";

test.each([100_000, 600_000])("%i bytes are freed at once", (bytes) => {
  const buffer = allocate(bytes);
  free(buffer);
  expect(buffer.buffer.byteLength).toBe(0);
});

test("a buffer in Node's shared pool is left alone, however large an application has made the pool", () => {
  const { poolSize } = Buffer;
  onTestFinished(() => {
    Buffer.poolSize = poolSize;
  });
  Buffer.poolSize = 1024 * 1024;
  const [freed, neighbour] = [Buffer.allocUnsafe(100_000), Buffer.allocUnsafe(100_000).fill(7)];
  expect(freed.buffer).toBe(neighbour.buffer);
  free(freed);
  expect(neighbour).toEqual(Buffer.alloc(100_000, 7));
});

test("a writer that frees what it outgrows keeps every byte", () => {
  const outgrown = [];
  const writer = new Writer(undefined, (buffer) => {
    outgrown.push(buffer);
    free(buffer);
  });
  for (let number = 0; number < 100_000; number++) writer.u32(number);
  const bytes = writer.finish();
  expect(Array.from({ length: 100_000 }, (_, at) => bytes.readUInt32BE(4 * at)).every((n, at) => n === at)).toBe(true);
  expect(outgrown.at(-1).length).toBe(0);
});
