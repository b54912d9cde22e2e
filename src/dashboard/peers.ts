import type { PeerInfo } from "../client/descriptions.js";
import type { MemberStatus } from "../protocol/status.js";
import { html, pill, type Tone } from "./elements.js";

/** Each next hue falls in the widest gap that is left, however many peers there are. */
const GOLDEN_ANGLE = 137.508;
const LIGHTNESSES = [0.64, 0.74, 0.69];
const TONES: Record<MemberStatus["liveness"], Tone> = { alive: "good", suspect: "warn", dead: "bad" };

const colours = new Map<string, string>();

/** A peer keeps its colour while others come and go. */
export function colourOf(id: string): string {
  const turn = colours.size;
  const colour = colours.get(id) ?? `oklch(${LIGHTNESSES[turn % 3]} 0.13 ${(262 + turn * GOLDEN_ANGLE) % 360})`;
  colours.set(id, colour);
  return colour;
}

export function peerLabel({ id, address }: PeerInfo): HTMLElement {
  return html("span.peer", [address], { "--colour": colourOf(id) });
}

export function livenessPill({ liveness }: MemberStatus): HTMLElement {
  return pill(liveness, TONES[liveness]);
}
