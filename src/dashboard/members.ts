import { formatSize } from "../base/units.js";
import type { MemberStatus } from "../protocol/status.js";
import { type Child, html, percent, pill, whole } from "./elements.js";
import { livenessPill, peerLabel } from "./peers.js";

export interface MembersScene {
  readonly members: readonly MemberStatus[];
  /** Requests a second, by peer. */
  readonly rates: ReadonlyMap<string, number>;
  readonly filter: string;
  readonly pinned: string | undefined;
}

const UNKNOWN = "–";
const byAddress = new Intl.Collator("en", { numeric: true }).compare;

/** Those in trouble come first, where a long list cannot hide them. */
export function membersView({ members, rates, filter, pinned }: MembersScene): Child[] {
  const wanted = filter.trim().toLowerCase();
  const matches = ({ id, address, zone, liveness, state }: MemberStatus): boolean =>
    id.startsWith(wanted) || [address, zone, liveness, state].some((text) => text.toLowerCase().includes(wanted));
  const rows = members
    .filter(matches)
    .sort((a, b) => urgency(b) - urgency(a) || byAddress(a.address, b.address))
    .map((member) => row(member, rates.get(member.id), member.id === pinned));
  return rows.length > 0 ? rows : [html("tr", [html("td.quiet", ["No member matches"], { colspan: "7" })])];
}

function urgency(member: MemberStatus): number {
  return 4 * Number(member.liveness !== "alive") + 2 * Number(!!troubleOf(member)) + Number(member.state !== "active");
}

function troubleOf({ damage }: MemberStatus): string | undefined {
  if (damage?.noVote) return "no vote";
  return damage?.lost.length ? "damaged" : undefined;
}

function row(member: MemberStatus, rate: number | undefined, isPinned: boolean): HTMLElement {
  const { id, state, zone, share, items, bytes, release = "unknown", weight } = member;
  const title = `Peer ${id}, release ${release}, weight ${weight}`;
  const figures = [
    percent(share),
    items === undefined ? UNKNOWN : whole(items),
    bytes === undefined ? UNKNOWN : formatSize(bytes),
    rate === undefined || member.liveness === "dead" ? UNKNOWN : whole(rate),
  ];
  const trouble = troubleOf(member);
  const cells = [
    html("td", [html("button", [peerLabel(member)], { type: "button", title, "aria-pressed": String(isPinned) })]),
    html("td.state", [
      livenessPill(member),
      state !== "active" && pill(state, "busy"),
      trouble && pill(trouble, "bad"),
    ]),
    html("td.zone", [zone], { title: zone }),
    ...figures.map((figure) => html("td.number", [figure])),
  ];
  return html("tr", cells, { "data-peer": id });
}
