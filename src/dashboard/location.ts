import type { Location, PeerInfo } from "../client/descriptions.js";
import type { MemberStatus } from "../protocol/status.js";
import { type Child, html, pill } from "./elements.js";
import { livenessPill, peerLabel } from "./peers.js";
import { hashText, keyText } from "./ranges.js";
import { gainersOf } from "./ring.js";

export function locationView(location: Location, members: readonly MemberStatus[]): Child[] {
  const { key, hash, ranges, replicas } = location;
  const entry = (peer: PeerInfo, note?: Child): HTMLElement => {
    const member = members.find(({ id }) => id === peer.id);
    return html("li", [peerLabel(peer), member && member.liveness !== "alive" && livenessPill(member), note]);
  };
  return [
    html("p", [
      html("code", [typeof key === "string" ? key : keyText({ key: key[0], sort: key[1] })]),
      hash !== undefined && ` hashes to ${hashText(hash)} and`,
      ranges > 1 ? ` has items in ${ranges} ranges. The first is on` : " belongs on",
    ]),
    html("ul.peers", [
      ...replicas.map((peer) => entry(peer)),
      ...gainersOf(location).map((peer) => entry(peer, pill("moving here", "busy"))),
    ]),
  ];
}
