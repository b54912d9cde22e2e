import fc from "fast-check";
import { expect, test } from "vitest";
import { BLOCK_HEADER_BYTES, sealBlock } from "../../src/storage/block.js";
import { bloomHash } from "../../src/storage/bloom.js";
import { Bytes, entryOf, Key } from "../../src/storage/entry.js";
import { IndexBuilder } from "../../src/storage/index-builder.js";

async function indexOf(keys, keysInBlock) {
  const builder = new IndexBuilder();
  let offset = 0;
  for (let at = 0; at < keys.length; at += keysInBlock) {
    const entries = keys.slice(at, at + keysInBlock).map((key) => entryOf(key, Buffer.from("v")).buffer);
    const block = new Bytes(Buffer.concat([Buffer.alloc(BLOCK_HEADER_BYTES), ...entries]));
    sealBlock(block, 0, block.buffer.length, 0);
    builder.add(block, 0, offset);
    offset += block.buffer.length;
  }
  return builder.finish(offset, async () => {});
}

// Few letters, so that keys often begin alike or with one another.
const position = fc
  .tuple(fc.constantFrom("", "p".repeat(300)), fc.string({ unit: fc.constantFrom("\0", "a", "\xff"), minLength: 1 }))
  .map((parts) => parts.join(""));

test("an index finds the block whose span holds a key, whether or not the key is there", async () => {
  const keySets = fc.uniqueArray(position, { maxLength: 120, size: "max" });
  const property = fc.asyncProperty(keySets, keySets, fc.integer({ min: 1, max: 3 }), async (keys, others, size) => {
    const index = await indexOf(keys.sort(), size);
    const starts = Array.from({ length: index.blocks + 1 }, (_, block) => index.spanOf(block, block).start);
    const found = keys.map((key) => index.blockFor(Key.of(key), bloomHash(Key.of(key).view, 0)));
    expect(found).toEqual(keys.map((_, at) => Math.floor(at / size)));
    const probes = [...others, ...starts];
    expect(probes.map((key) => index.blockAt(Key.of(key)))).toEqual(
      probes.map((key) => starts.findLastIndex((start) => start <= key)),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("long keys that begin alike do not make the index long", async () => {
  const keys = Array.from({ length: 1000 }, (_, at) => `${"p".repeat(2000)}${1000 + at}`);
  expect((await indexOf(keys, 1)).buffer.length).toBeLessThan((1000 * 2000) / 10);
});
