import fc from "fast-check";
import { expect, test } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { commandOf, storing, unboundedIncrement } from "../../src/model/command.js";
import { KINDS } from "../../src/model/content.js";
import { decodeStrong, encodeOverwrite, encodeStrong, mergeRecords } from "../../src/model/record.js";
import { OUTCOMES } from "../../src/model/strong-record.js";
import { decodeVersion, encodeVersion } from "../../src/model/version-token.js";
import { copiesCall } from "../../src/protocol/copies.js";
import { getCall, putCall } from "../../src/protocol/items.js";
import { replicaReadCall, replicaWriteCall } from "../../src/protocol/replicas.js";
import { changeItemCall, strongGetCall } from "../../src/protocol/strong-items.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { positionOf } from "../../src/ring/position.js";

const SEEDED = { seed: 2027, numRuns: 150 };
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const whole = fc.maxSafeNat().map((n) => Math.min(n, 2 ** 53 - 2));
const u32 = fc.nat(2 ** 31 - 1);
const key = fc.string({ unit: "grapheme", minLength: 1, maxLength: 40 });
const position = key.map((text) => positionOf(3, text));
const stamp = record({ time: whole, origin: whole });
const bytes = fc.uint8Array({ maxLength: 300, size: "max" }).map((array) => Buffer.from(array));
const content = record({ kind: fc.constantFrom(...KINDS), expiresAt: whole, bytes });
const entries = fc.array(record({ actor: whole, counter: whole, time: whole }), { maxLength: 3 });
const context = record({ floor: stamp, vector: entries, dots: entries });
const plain = fc.tuple(stamp, content).map(([at, value]) => encodeOverwrite(at, value));
const addressed = { position, hops: fc.nat(255) };
const item = { ...addressed, quorum: maybe(fc.integer({ min: 1, max: 255 })), sloppy: maybe(fc.boolean()) };
const basis = fc.constantFrom("quorum", "sloppy", "stand-ins");
const result = { outcome: fc.constantFrom(...OUTCOMES), version: whole, number: fc.integer(), expiresAt: whole };
const ballot = record({ generation: fc.nat(2), counter: fc.nat(2), peer: fc.constantFrom("a", "b") });
const receipt = record({
  ...result,
  caller: whole,
  time: whole,
  settledThrough: whole,
  request: whole,
  keepUntil: whole,
});
const state = record({ time: whole, version: whole, forgotten: whole, content, receipts: fc.array(receipt) });
const strong = record({ ballot, sequence: fc.nat(2), state });

const CODECS = {
  "get request": [getCall.request, record(item)],
  "get reply": [getCall.reply, record({ basis, now: whole, record: maybe(plain) })],
  "request for copies": [
    copiesCall.request,
    record({ epoch: u32, wanted: fc.array(position), checked: fc.array(position) }),
  ],
  "put request": [putCall.request, record({ ...item, stamp, after: maybe(context), ttlMs: whole, content })],
  "put reply": [
    putCall.reply,
    record({
      outcome: fc.constantFrom("stored", "overtaken", "below-mark"),
      basis,
      raiseAbove: whole,
      version: maybe(context),
    }),
  ],
  "replica read": [replicaReadCall.request, record({ position, generation: u32, digest: whole })],
  "replica record": [replicaReadCall.reply, fc.oneof(fc.constantFrom("agrees", "absent"), plain)],
  "replica write": [replicaWriteCall.request, record({ position, generation: u32, record: plain })],
  "replica acknowledgement": [replicaWriteCall.reply, maybe(record({ floor: stamp, highest: stamp }))],
  "replica writes": [replicaWritesCall.request, fc.array(record({ position, generation: u32, record: plain }))],
  puts: [putsCall.request, record({ epoch: u32, puts: fc.array(record({ position, asked: u32, record: plain })) })],
  exceptions: [putsCall.reply, fc.array(record({ at: u32, outcome: record({ floor: stamp, highest: stamp }) }))],
  "strong reading": [strongGetCall.reply, record({ version: whole, content })],
  "strong change": [
    changeItemCall.request,
    record({
      ...addressed,
      stamp,
      settledThrough: whole,
      idempotency: whole,
      command: fc
        .tuple(
          fc.oneof(content.map(storing), fc.integer().map(unboundedIncrement)),
          record({ expected: fc.oneof(whole, fc.constant(-1)), ttlMs: fc.oneof(whole, fc.constant(-1)) }),
        )
        .map(([change, rest]) => commandOf(change, rest)),
    }),
  ],
  "strong result": [
    changeItemCall.reply,
    fc.oneof(record(result), record({ outcome: fc.constant("forgotten"), through: whole })),
  ],
  "fenced store": [
    fencedCall.request,
    record({ position, ballot, step: fc.constant("store"), digest: whole, record: strong.map(encodeStrong) }).map(
      (request) => ({ ...request, generation: request.ballot.generation }),
    ),
  ],
  "fenced reply": [
    fencedCall.reply,
    record({ outrankedBy: whole, now: whole, agrees: fc.boolean(), record: maybe(plain) }),
  ],
};

test.each(Object.keys(CODECS))("a %s reads back as written, and one cut short is read or refused cleanly", (name) => {
  const [codec, arbitrary] = CODECS[name];
  const roundTrip = (value, cut) => {
    const writer = new Writer(1);
    codec.write(writer, value);
    const written = writer.finish();
    expect(codec.read(new Reader(written))).toEqual(value);
    try {
      codec.read(new Reader(written, 0, cut % (written.length + 1)));
    } catch (error) {
      expect(error.code).toBe("invalid");
    }
  };
  fc.assert(fc.property(arbitrary, fc.nat(), roundTrip), SEEDED);
});

test("strong records read back, and their merge is commutative, associative and idempotent", () => {
  const laws = (a, b, c) => {
    expect(decodeStrong(encodeStrong(a), "read")).toEqual(a);
    // One ballot and sequence name one record.
    const [x, y, z] = [a, b, c].map((each) => encodeStrong({ ...each, state: a.state }));
    expect(mergeRecords(x, y)).toEqual(mergeRecords(y, x));
    expect(mergeRecords(mergeRecords(x, y), z)).toEqual(mergeRecords(x, mergeRecords(y, z)));
    expect(mergeRecords(x, x)).toEqual(x);
  };
  fc.assert(fc.property(strong, strong, strong, laws), SEEDED);
});

test("a version reads back for its own key, and is refused once altered or for another key", () => {
  const property = (seen, at, other, index) => {
    const version = encodeVersion(seen, at, "");
    expect(decodeVersion(version, at, "")).toEqual(seen);
    const place = index % version.length;
    const altered = version.slice(0, place) + (version[place] === "A" ? "B" : "A") + version.slice(place + 1);
    expect(() => decodeVersion(altered, at, "")).toThrow(/not a version of this key/);
    if (other !== at) expect(() => decodeVersion(version, other, "")).toThrow(/not a version of this key/);
  };
  fc.assert(fc.property(context, position, position, fc.nat(), property), SEEDED);
});
