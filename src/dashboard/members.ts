import { formatSize } from "../base/units.js";
import type { MemberStatus } from "../protocol/status.js";
import { type Child, html, percent, pill, UNKNOWN, whole } from "./elements.js";
import { livenessPill, peerLabel } from "./peers.js";

export interface MembersScene {
  readonly members: readonly MemberStatus[];
  /** Requests a second, by peer. */
  readonly rates: ReadonlyMap<string, number>;
  readonly filter: string;
  readonly pinned: string | undefined;
}

/** As `ringlet status` shortens an id. */
const ID_CHARACTERS = 8;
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
  return rows.length > 0 ? rows : [html("tr", [html("td.quiet", ["No member matches"], { colspan: "6" })])];
}

function urgency(member: MemberStatus): number {
  return 4 * Number(member.liveness !== "alive") + 2 * Number(!!troubleOf(member)) + Number(member.state !== "active");
}

function troubleOf({ liveness, state, items, damage }: MemberStatus): string | undefined {
  if (liveness === "alive" && items === undefined && state !== "joining") return "no answer";
  if (damage?.noVote) return "no vote";
  return damage?.lost.length ? "damaged" : undefined;
}

function row(member: MemberStatus, rate: number | undefined, isPinned: boolean): HTMLElement {
  const { id, state, zone, share, items, bytes, release = "unknown", weight } = member;
  const title = `Peer ${id}, release ${release}, weight ${weight}`;
  const figures = {
    Share: percent(share),
    Items: items === undefined ? UNKNOWN : whole(items),
    Size: bytes === undefined ? UNKNOWN : formatSize(bytes),
    "Requests/s": rate === undefined || member.liveness === "dead" ? UNKNOWN : whole(rate),
  };
  const trouble = troubleOf(member);
  const cells = [
    html("td.who", [
      html("button", [peerLabel(member)], { type: "button", title, "aria-pressed": String(isPinned) }),
      html("small.quiet", [html("span.id", [id.slice(0, ID_CHARACTERS)]), zone !== "" && html("span.zone", [zone])]),
    ]),
    html("td.state", [
      livenessPill(member),
      state !== "active" && pill(state, "busy"),
      trouble && pill(trouble, "bad"),
    ]),
    // On a phone there is no room for columns, and each figure carries its own heading.
    ...Object.entries(figures).map(([label, figure]) => html("td.number", [figure], { "data-label": label })),
  ];
  return html("tr", cells, { "data-id": id });
}
