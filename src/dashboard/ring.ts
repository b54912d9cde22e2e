import type { Location, PeerInfo, RangeInfo } from "../client/descriptions.js";
import type { MemberStatus } from "../protocol/status.js";
import { type Child, svg } from "./elements.js";
import { type Arc, pointAt, sector, spoke } from "./geometry.js";
import { colourOf } from "./peers.js";
import { arcsOf, HASHES, startOf } from "./ranges.js";

/** Radii. */
export const INNER = 176;
const OUTER = 250;
const TICK = 258;
export const REACH = 290;
/** Rates come from a sample, so under even load some ranges always look a little busier than the rest. */
const BAR_FACTOR = 2.5;
const LEAST_BAR_SHARE = 0.02;

export interface RingScene {
  readonly ranges: readonly RangeInfo[];
  readonly members: readonly MemberStatus[];
  /** Requests a second, by `startOf` a range. */
  readonly rates: ReadonlyMap<string, number>;
  readonly totalRate: number;
  /** The replicas that a range needs, or 0 while status says that none lacks them. */
  readonly quorum: number;
  /** The peer that stands out. */
  readonly peer: string | undefined;
  /** The index of the range that was chosen. */
  readonly pointed: number | undefined;
  readonly location: Location | undefined;
}

/** One path for each peer, not for each range, so that thousands of ranges stay quick to draw. */
type Outlines = Record<"held" | "incoming", ReadonlyMap<string, string>>;

/** A ring changes far less often than the page is drawn. */
const traced = new WeakMap<readonly RangeInfo[], Outlines>();

function trace(ranges: readonly RangeInfo[]): Outlines {
  const bands = Math.max(...ranges.map(({ replicas }) => replicas.length));
  const width = (OUTER - INNER) / bands;
  const held = new Map<string, string>();
  const incoming = new Map<string, string>();
  arcsOf(ranges).forEach((arc, index) => {
    const range = ranges[index] as RangeInfo;
    range.replicas.forEach(({ id }, band) => {
      const outer = OUTER - band * width;
      held.set(id, (held.get(id) ?? "") + sector(arc, outer - width * 0.9, outer));
    });
    gainersOf(range).forEach(({ id }, band) => {
      const outer = INNER - 4 - band * 8;
      incoming.set(id, (incoming.get(id) ?? "") + sector(arc, outer - 6, outer));
    });
  });
  return { held, incoming };
}

export function arcsView({ ranges, members, peer }: RingScene): Child[] {
  const outlines = traced.get(ranges) ?? trace(ranges);
  traced.set(ranges, outlines);
  // The peer that was picked may since have left.
  const picked = members.find(({ id }) => id === peer);
  const paths = (kind: keyof Outlines): SVGElement[] =>
    [...outlines[kind]].map(([id, d]) => {
      const liveness = members.find((member) => member.id === id)?.liveness ?? "dead";
      const faded = picked && picked.id !== id ? ".faded" : "";
      return svg(`path.${kind}.${liveness}${faded}`, { d, "data-peer": id, "--colour": colourOf(id) });
    });
  return [...paths("held"), ...paths("incoming")];
}

/** Round the outside: the ranges that fail, and a bar for each that takes far more than its part of the requests. */
export function outerView(scene: RingScene): Child[] {
  const { ranges, rates, totalRate } = scene;
  const [failing, bars] = [[] as string[], [] as string[]];
  arcsOf(ranges).forEach((arc, index) => {
    const range = ranges[index] as RangeInfo;
    const share = (rates.get(startOf(range)) ?? 0) / totalRate;
    if (lacksQuorum(range, scene)) failing.push(sector(arc, OUTER + 3, TICK + 6));
    else if (share > Math.max(LEAST_BAR_SHARE, BAR_FACTOR * (arc.to - arc.from)))
      bars.push(sector(arc, TICK + 2, TICK + 2 + (REACH - TICK - 3) * Math.sqrt(share)));
  });
  return [svg("path.failing", { d: failing.join("") }), svg("path.load", { d: bars.join("") })];
}

export function marksView(scene: RingScene): Child[] {
  const arcs = arcsOf(scene.ranges);
  const chosen = arcs[chosenIndex(scene)];
  const ticks = arcs.map(({ to }) => spoke(to, OUTER + 2, TICK)).join("");
  return [
    svg("path.tokens", { d: ticks, "stroke-width": String(Math.min(1.2, 300 / arcs.length)) }),
    chosen && svg("path.chosen", { d: sector(chosen, INNER, OUTER + 1) }),
    pinOf(scene.location, arcs[locatedIndex(scene)]),
  ];
}

/** Status says which tables fail and by how much. This finds the ranges, so it leaves out what damage alone has cost. */
export function lacksQuorum({ replicas, movingTo }: RangeInfo, { members, quorum }: RingScene): boolean {
  const serves = ({ id }: PeerInfo): boolean =>
    members.some((member) => member.id === id && member.items !== undefined && !member.damage?.noVote);
  const fallsShort = (list: PeerInfo[]): boolean => list.filter(serves).length < Math.min(quorum, list.length);
  return quorum > 0 && (fallsShort(replicas) || (movingTo !== undefined && fallsShort(movingTo)));
}

export function gainersOf({ replicas, movingTo = [] }: RangeInfo): PeerInfo[] {
  return movingTo.filter(({ id }) => !replicas.some((replica) => replica.id === id));
}

type Choice = Pick<RingScene, "ranges" | "pointed" | "location">;

export function chosenIndex(scene: Choice): number {
  return scene.pointed ?? locatedIndex(scene);
}

function locatedIndex({ ranges, location }: Choice): number {
  return location ? ranges.map(startOf).indexOf(startOf(location)) : -1;
}

function pinOf(location: Location | undefined, arc: Arc | undefined): Child {
  if (!location || !arc) return undefined;
  const [cx, cy] = pointAt(location.hash === undefined ? (arc.from + arc.to) / 2 : location.hash / HASHES, OUTER);
  return svg("circle.pin", { cx, cy, r: "7" });
}
