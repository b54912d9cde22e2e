import type { Location, PeerInfo, RangeInfo } from "../client/descriptions.js";
import type { MemberStatus } from "../protocol/status.js";
import { type Child, counted, html, svg, whole } from "./elements.js";
import { type Arc, pointAt, sector, spoke } from "./geometry.js";
import { colourOf, peerLabel } from "./peers.js";
import { arcsOf, boundsText, HASHES, startOf } from "./ranges.js";

/** Radii, in a drawing that reaches to 300. */
export const INNER = 176;
const OUTER = 250;
const TICK = 258;
const LOAD = 296;
/** Room in the middle for the peers of a range. */
const MAX_LISTED_PEERS = 5;

export interface RingScene {
  readonly ranges: readonly RangeInfo[];
  readonly members: readonly MemberStatus[];
  /** Requests a second, by `startOf` a range. */
  readonly rates: ReadonlyMap<string, number>;
  /** The peer that stands out. */
  readonly peer: string | undefined;
  /** The index of the range under the pointer. */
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

export function loadView({ ranges, rates }: RingScene): Child[] {
  const most = Math.max(0, ...rates.values());
  const bars = arcsOf(ranges).map((arc, index) => {
    const rate = rates.get(startOf(ranges[index] as RangeInfo));
    return rate ? sector(arc, TICK + 2, TICK + 3 + ((LOAD - TICK - 3) * rate) / most) : "";
  });
  return [svg("path", { d: bars.join("") })];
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

export function centreView(scene: RingScene): Child[] {
  const { ranges, rates } = scene;
  const range = ranges[chosenIndex(scene)];
  if (!range) {
    const peers = new Set(ranges.flatMap(({ replicas }) => replicas.map(({ id }) => id)));
    const spread = html("span.quiet", [`on ${counted(peers.size, "peer")}`]);
    return [html("strong", [counted(ranges.length, "range")]), spread];
  }
  const rate = rates.get(startOf(range));
  const unlisted = range.replicas.length - MAX_LISTED_PEERS;
  return [
    html("b", [boundsText(range)]),
    ...range.replicas.slice(0, MAX_LISTED_PEERS).map(peerLabel),
    unlisted > 0 && html("span.quiet", [`and ${unlisted} more`]),
    ...gainersOf(range).map((gainer) => html("span.busy", ["moving to ", peerLabel(gainer)])),
    rate !== undefined && html("span.quiet", [`${whole(rate)} requests/s`]),
  ];
}

export function gainersOf({ replicas, movingTo = [] }: RangeInfo): PeerInfo[] {
  return movingTo.filter(({ id }) => !replicas.some((replica) => replica.id === id));
}

function chosenIndex(scene: RingScene): number {
  return scene.pointed ?? locatedIndex(scene);
}

function locatedIndex({ ranges, location }: RingScene): number {
  return location ? ranges.map(startOf).indexOf(startOf(location)) : -1;
}

function pinOf(location: Location | undefined, arc: Arc | undefined): Child {
  if (!location || !arc) return undefined;
  const [cx, cy] = pointAt(location.hash === undefined ? (arc.from + arc.to) / 2 : location.hash / HASHES, OUTER);
  return svg("circle.pin", { cx, cy, r: "7" });
}
