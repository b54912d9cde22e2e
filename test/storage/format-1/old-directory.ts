// Writes format 1 as release 0.1.0 does, in shapes that its recorded directory does not have.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { open } from "lmdb";
import { Writer } from "../../../src/base/bytes.js";
import { systemClock } from "../../../src/base/clock.js";
import { silentLog } from "../../../src/base/log.js";
import { openDataDirectory } from "../../../src/storage/data-directory.js";
import { nameOf } from "../../../src/storage/files.js";
import { FRAME_HEADER_BYTES, sealFrame } from "../../../src/storage/frame.js";
import { fingerprintOf } from "../../../src/storage/range-digest.js";
import { Store } from "../../../src/storage/store.js";
import { EVERYTHING, plain, temporaryDirectory } from "../fixtures.js";

const key = (n) => `\0key ${String(n).padStart(7, "0")}`;
const STATES = { identity: "who", map: "where" };

/** Killed in the middle of a flush and of a write. `expected` is what it had acknowledged. */
export async function oldDirectory(count = 600) {
  const path = temporaryDirectory();
  for (const name of ["base", "journal", "state"]) mkdirSync(join(path, name));
  writeFileSync(join(path, "ringlet-format"), "1\n");
  for (const [name, text] of Object.entries(STATES)) {
    const sealed = new Writer().u32(text.length).u32(crc32(text)).rest(Buffer.from(text)).finish();
    writeFileSync(join(path, "state", name), sealed);
  }
  writeFileSync(join(path, "state/.map.draft"), "half");

  const flushed = Array.from({ length: count }, (_, n) => ({
    position: key(n),
    record: plain(50, `${n}`.padEnd(n === 9 ? 40_000 : 100)),
  }));
  const root = open({ path: join(path, "base"), noSubdir: false, pageSize: 16_384 });
  const [items, meta] = ["items", "meta"].map((name) =>
    root.openDB({ name, keyEncoding: "binary", encoding: "binary" }),
  );
  const bytes = flushed.reduce((sum, { position, record }) => sum + position.length + record.length, 0);
  root.transactionSync(() => {
    for (const { position, record } of flushed) items.put(Buffer.from(position, "latin1"), record);
    meta.put(Buffer.from("s"), new Writer().f64(fingerprintOf(flushed)).f64(count).f64(bytes).finish());
    meta.put(
      Buffer.from("checkpoint"),
      new Writer()
        .f64(4)
        .rest(Buffer.from(key(2)))
        .finish(),
    );
  });
  await root.close();

  const expected = new Map(flushed.map(({ position, record }) => [position, record]));
  const journal = (file, frames, tail = "") => {
    let offset = 0;
    const written = frames.map((entries) => {
      const frame = new Writer().rest(Buffer.alloc(FRAME_HEADER_BYTES));
      for (const [position, record] of entries) {
        frame.latin1(position).bytes(record ?? Buffer.alloc(0));
        if (file >= 4) record ? expected.set(position, record) : expected.delete(position);
      }
      const whole = sealFrame(frame.finish(), file, offset);
      offset += whole.length;
      return whole;
    });
    writeFileSync(join(path, "journal", nameOf("journal", file)), Buffer.concat([...written, Buffer.from(tail)]));
  };
  journal(3, [[["flushed, and dropped since", plain(1)]]]);
  // The base may hold a later record than an entry, and a merge would then keep the wrong one.
  journal(4, [[[key(1), plain(60)]], [[key(3), plain(10, "lower")], [key(4)]], [["new", plain(1)]]]);
  journal(5, [[[key(1)], [key(4), plain(2, "back")]], [["\xff".repeat(1800), plain(1)]]], "a torn write");
  const records = [...expected]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([position, record]) => [position, record.toString("hex")]);
  return { path, expected: { records, states: Object.values(STATES), findings: [] } };
}

export async function contentsOf(path, watcher = undefined) {
  const findings = [];
  const note = (_, message) => findings.push(message);
  const log = { ...silentLog, warn: note, error: note };
  const store = await Store.open({ disk: await openDataDirectory(path, watcher), clock: systemClock, log });
  const records = store
    .scan(EVERYTHING, { limit: Infinity })
    .map(({ position, record }) => [position, record.toString("hex")]);
  const states = Object.keys(STATES).map((name) => store.readState(name)?.toString());
  await store.close();
  return { records, states, findings };
}

/** A checksum of each file, but for the locks and a migration's draft. */
export function filesOf(path) {
  const names = readdirSync(path, { recursive: true }).filter((name) => !/lock|^\.[^/]*draft/.test(name));
  const files = names.filter((name) => statSync(join(path, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, crc32(readFileSync(join(path, name)))]));
}
