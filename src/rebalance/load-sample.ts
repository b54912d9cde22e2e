import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { loadSampleCall, type Question, type Reading } from "../protocol/surveys.js";
import { presentMembers, type Range, rangesOf, votersOf } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { versionKey } from "../ring/range-edits.js";
import type { RangeSize } from "../ring/resizing.js";
import { askEach, livingOf } from "./survey.js";

/** Shared among the peers, so that judging a large cluster takes no longer than judging a small one. */
const MAX_DRAWS = 8192;

/** One sampled request. */
export interface Hit {
  readonly position: Position;
  /** The requests a second that it stands for. */
  readonly rate: number;
  /** Whether it is from the later half of the window. */
  readonly isLate: boolean;
}

export interface LoadSample {
  readonly hits: readonly Hit[];
  readonly seconds: number;
  /** Whether every member answered. If not, the rates are too low. */
  readonly isComplete: boolean;
  sizeOf(range: Range): RangeSize | undefined;
}

export async function sampleLoad(parts: Parts, { sizes = false } = {}): Promise<LoadSample> {
  const members = presentMembers(parts.maps.current);
  const question = { draws: MAX_DRAWS / members.length, sizes };
  const own = await readLoad(parts, question);
  const answers = await askEach(parts, livingOf(parts), loadSampleCall, question, own);
  const readings = [...answers.values()];
  const draws = readings.flatMap((reading) => reading.draws);
  // Traffic that has only just begun would look lighter than it is over the whole window.
  const seconds = draws.reduce((most, [, , ageMs]) => Math.max(most, ageMs), 1000) / 1000;
  const byVersion = new Map(readings.flatMap((reading) => reading.sizes).map((size) => [size.version, size]));
  return {
    hits: draws.map(([position, requests, ageMs]) => ({
      position,
      rate: requests / seconds,
      isLate: ageMs < REBALANCE_MS.sampleWindow / 2,
    })),
    seconds,
    isComplete: members.every(({ id }) => answers.has(id)),
    sizeOf: (range) => byVersion.get(versionKey(range)),
  };
}

export async function readLoad(parts: Parts, question: Question): Promise<Reading> {
  const { self, maps, membership, store, meter } = parts;
  if (question.sizes) await store.counted;
  // One replica reports each range. In this order that is the driver wherever it can be, so fewer sizes travel.
  const alive = votersOf(maps.current).filter((peer) => membership.liveness(peer) === "alive");
  const isJudge = ({ replicas }: Range): boolean => alive.find((peer) => replicas.includes(peer)) === self;
  return {
    draws: meter.sample.draws(question.draws).map(({ position, requests, ageMs }) => [position, requests, ageMs]),
    sizes: (question.sizes ? rangesOf(maps.current).filter(isJudge) : []).map((range) => {
      const { bytes, count } = store.totals(range);
      return { version: versionKey(range), bytes, middle: count > 1 ? store.divide(range, 2)[0] : undefined };
    }),
  };
}
