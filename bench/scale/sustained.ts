// Puts that never pause, and what they leave on disk and in memory.
import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_LIMITS } from "../../src/storage/store-limits.js";
import { keyOf, SMALL_BYTES } from "../kept-cluster.js";
import { MIB } from "../local-cluster.js";
import { figure, printMarkdownTable, printParagraph, reportFault, verdict } from "../markdown.js";
import { CALLERS, type Plan, type Run, type Subject } from "./subject.js";

const TARGETS = { ratio: 0.75, bytesPerPut: 2000, diskRatio: 1.8, idleMib: 150, loadedMib: 400 };
const QUARTERS = 4;
const DEPTH_SAMPLES = 24;
/** A peer flushes and compacts 20 to 30 s after its last write, and collects its garbage after 30 s of idleness. */
const QUIET_SHARE = 45 / 120;
const MAX_SETTLING_MS = 300_000;
const KEYS_SAMPLED = 100_000;

interface Sustained extends Run {
  readonly quarters: readonly { puts: number; depth: number }[];
  readonly bytesPerPut: number;
}

/** The most sorted files that a lookup may have to ask, on any peer. It climbs while compaction falls behind. */
async function depthOf({ kept }: Subject): Promise<number> {
  const texts = kept.cluster.addresses.map(async (address) => (await fetch(`http://${address}/metrics`)).text());
  const depths = (await Promise.all(texts)).map((text) => Number(/^ringlet_partition_depth (\d+)/m.exec(text)?.[1]));
  return Math.max(...depths);
}

/** On the peer that has written the most. */
function bytesPerPut(subject: Subject): number | undefined {
  if (!subject.sustained) return undefined;
  const { puts, writtenBefore } = subject.sustained;
  return Math.max(...subject.writtenBytes().map((bytes, peer) => bytes - (writtenBefore[peer] as number))) / puts;
}

async function sustain(subject: Subject, durationMs: number): Promise<Sustained> {
  await subject.fillPageCache();
  await subject.run("Warming up", subject.items.put, durationMs / 40);
  const quarters = Array.from({ length: QUARTERS }, () => ({ puts: 0, depth: 0 }));
  let quarter = quarters[0] as (typeof quarters)[number];
  const turns = quarters.map((next, at) => sleep((at * durationMs) / QUARTERS).then(() => (quarter = next)));
  const samples = Array.from({ length: DEPTH_SAMPLES }, async (_, at) => {
    await sleep(((at + 0.5) * durationMs) / DEPTH_SAMPLES);
    const depth = await depthOf(subject);
    quarter.depth = Math.max(quarter.depth, depth);
  });
  const writtenBefore = subject.writtenBytes();
  const put = (caller: number): Promise<unknown> => subject.items.put(caller).then(() => quarter.puts++);
  const [run] = await Promise.all([subject.run("Sustained puts", put, durationMs), ...turns, ...samples]);
  subject.sustained = { puts: run.succeeded, writtenBefore, peakBytes: run.peakBytes };
  return { ...run, quarters, bytesPerPut: bytesPerPut(subject) as number };
}

export async function sustainPuts({ small, large, sustainedMs }: Plan): Promise<void> {
  const [ofSmall, ofLarge] = [await sustain(small, sustainedMs), await sustain(large, sustainedMs)];
  const row = (name: string, show: (run: Sustained) => string, target = ""): string[] => [
    name,
    show(ofSmall),
    show(ofLarge),
    target,
  ];
  const ratio = ofLarge.perSecond / ofSmall.perSecond;
  const { maxDepth } = DEFAULT_LIMITS;
  const quarterSeconds = sustainedMs / QUARTERS / 1000;
  printParagraph(
    `Puts for ${figure(sustainedMs / 1000)} s without a pause, by ${CALLERS} callers. Figures for one peer are the worst of three.`,
  );
  printMarkdownTable(
    ["Items", figure(small.kept.items), figure(large.kept.items), "Target"],
    [
      row("Puts a second", ({ perSecond }) => figure(perSecond)),
      row(
        "Ratio",
        ({ perSecond }) => `${figure(perSecond / ofSmall.perSecond, 2)}×`,
        verdict(`${TARGETS.ratio}×`, ratio >= TARGETS.ratio),
      ),
      row("In each quarter", ({ quarters }) => quarters.map(({ puts }) => figure(puts / quarterSeconds)).join(" / ")),
      row("p99 and worst, ms", ({ p99Ms, maxMs }) => `${figure(p99Ms, 1)} / ${figure(maxMs)}`),
      row(
        "Most files in a partition, in each quarter",
        ({ quarters }) => quarters.map(({ depth }) => depth).join(" / "),
        verdict(
          `Under ${maxDepth}, where flushes wait`,
          ofLarge.quarters.every(({ depth }) => depth < maxDepth),
        ),
      ),
      row("Busy afterwards, s", ({ restMs }) => figure(restMs / 1000)),
      row(
        "Bytes written for a put, until then",
        (run) => figure(run.bytesPerPut),
        verdict(figure(TARGETS.bytesPerPut), ofLarge.bytesPerPut <= TARGETS.bytesPerPut),
      ),
      row(
        "Peak own memory (RssAnon), MiB",
        ({ peakBytes }) => figure(peakBytes / MIB),
        verdict(`Under ${TARGETS.loadedMib}`, ofLarge.peakBytes < TARGETS.loadedMib * MIB),
      ),
    ],
  );
}

async function untilNothingIsWritten(subjects: readonly Subject[], quietMs: number): Promise<void> {
  const written = (): number => subjects.flatMap((subject) => subject.writtenBytes()).reduce((a, b) => a + b);
  const began = performance.now();
  for (let [bytes, since] = [written(), began]; performance.now() - since < quietMs; await sleep(500)) {
    if (written() - bytes > MIB) [bytes, since] = [written(), performance.now()];
    if (performance.now() - began > MAX_SETTLING_MS) return reportFault("The peers did not come to rest");
  }
}

/** The keys' shapes repeat, so the first of them stand for all. */
function keyAndValueBytes(items: number): number {
  const lengths = Array.from({ length: Math.min(items, KEYS_SAMPLED) }, (_, at) => Buffer.byteLength(keyOf(at)));
  return items * (SMALL_BYTES + lengths.reduce((a, b) => a + b) / lengths.length);
}

export async function measureAtRest({ small, large, sustainedMs }: Plan): Promise<void> {
  const quietMs = sustainedMs * QUIET_SHARE;
  await untilNothingIsWritten([small, large], quietMs);
  const millions = (large.kept.items - small.kept.items) / 1e6;
  const row = (
    name: string,
    of: (subject: Subject) => number | undefined,
    digits: number,
    limit?: number,
    grows = false,
  ): string[][] => {
    const [few, many] = [of(small), of(large)];
    if (few === undefined || many === undefined) return [];
    const target = limit ? verdict(`At most ${figure(limit, digits)}`, many <= limit) : "";
    return [[name, figure(few, digits), figure(many, digits), grows ? figure((many - few) / millions, 1) : "", target]];
  };
  const disk = ({ kept }: Subject): number => Math.max(...kept.cluster.peers.map((peer) => peer.diskBytes()));
  printParagraph(
    `At rest ${large.sustained ? "after the puts" : "after a start"}: no peer has written for ${figure(quietMs / 1000)} s. The worst of three peers.`,
  );
  printMarkdownTable(
    ["Items", figure(small.kept.items), figure(large.kept.items), "Each further million", "Target"],
    [
      ...row("Disk, MiB", (subject) => disk(subject) / MIB, 0, undefined, true),
      ...row(
        "Against keys and values",
        (subject) => disk(subject) / keyAndValueBytes(subject.kept.items),
        2,
        TARGETS.diskRatio,
      ),
      ...row("Bytes written for a put, all later compaction included", bytesPerPut, 0, TARGETS.bytesPerPut),
      ...row("Own memory when idle, MiB", (subject) => subject.memoryBytes() / MIB, 0, TARGETS.idleMib, true),
      ...row(
        "Own memory at its peak, MiB",
        ({ sustained }) => sustained && sustained.peakBytes / MIB,
        0,
        TARGETS.loadedMib,
        true,
      ),
    ],
  );
}
