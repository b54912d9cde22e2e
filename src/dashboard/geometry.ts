// A place on the ring is a turn: from 0 at the top, clockwise, to 1.

export interface Arc {
  readonly from: number;
  readonly to: number;
}

/** The room between two ranges, unless they are too narrow to spare it. */
const GAP = 0.0012;

export function pointAt(turn: number, radius: number): [x: string, y: string] {
  const angle = turn * 2 * Math.PI;
  return [(radius * Math.sin(angle)).toFixed(2), (-radius * Math.cos(angle)).toFixed(2)];
}

export function turnAt(x: number, y: number): number {
  return (Math.atan2(x, -y) / (2 * Math.PI) + 1) % 1;
}

/** The path of a piece of a band. Each edge is in two halves, since one SVG arc cannot go all the way round. */
export function sector(arc: Arc, inner: number, outer: number): string {
  const inset = Math.min(GAP, (arc.to - arc.from) / 8) / 2;
  const [from, to] = [arc.from + inset, arc.to - inset];
  const edge = (radius: number, sweep: number, end: number): string =>
    [(from + to) / 2, end].map((turn) => `A${radius},${radius} 0 0 ${sweep} ${pointAt(turn, radius)}`).join("");
  return `M${pointAt(from, outer)}${edge(outer, 1, to)}L${pointAt(to, inner)}${edge(inner, 0, from)}Z`;
}

export function spoke(turn: number, inner: number, outer: number): string {
  return `M${pointAt(turn, inner)}L${pointAt(turn, outer)}`;
}
