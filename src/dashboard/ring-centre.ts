import { type Child, counted, html, whole } from "./elements.js";
import { peerLabel } from "./peers.js";
import { boundsText, startOf } from "./ranges.js";
import { chosenIndex, gainersOf, lacksQuorum, type RingScene } from "./ring.js";

/** Room in the middle for the peers of a range. */
const MAX_LISTED_PEERS = 5;

export function centreView(scene: RingScene): Child[] {
  const { ranges, rates } = scene;
  const range = ranges[chosenIndex(scene)];
  if (!range) {
    const peers = new Set(ranges.flatMap(({ replicas }) => replicas.map(({ id }) => id)));
    const failing = ranges.filter((each) => lacksQuorum(each, scene)).length;
    return [
      html("strong", [counted(ranges.length, "range")]),
      html("span.quiet", [`on ${counted(peers.size, "peer")}`]),
      failing > 0 && html("b.bad", [`${whole(failing)} without a quorum`]),
    ];
  }
  const rate = rates.get(startOf(range));
  const unlisted = range.replicas.length - MAX_LISTED_PEERS;
  return [
    html("b", [boundsText(range)]),
    ...range.replicas.slice(0, MAX_LISTED_PEERS).map(peerLabel),
    unlisted > 0 && html("span.quiet", [`and ${unlisted} more`]),
    ...gainersOf(range).map((gainer) => html("span.busy", ["moving to ", peerLabel(gainer)])),
    lacksQuorum(range, scene) && html("b.bad", ["no quorum"]),
    rate !== undefined && html("span.quiet", [`${whole(rate)} requests/s`]),
  ];
}

/** The same, for a screen reader. */
export function spokenRange(scene: RingScene): string {
  return centreView(scene)
    .flatMap((line) => (line instanceof Node ? [line.textContent] : []))
    .join(", ");
}
