// The bar that stays at the top of the window, and says in one line how the cluster is.
import { formatShare } from "../base/units.js";
import type { Status } from "../protocol/status.js";
import { byId, type Child, counted, html, timeOfDay } from "./elements.js";
import { fill } from "./fill.js";
import type { State } from "./state.js";

const MAX_OTHER_PEERS = 3;

interface Verdict {
  readonly tone: "good" | "busy" | "warn" | "bad" | "stale";
  readonly word: string;
  readonly detail: readonly Child[];
}

export function drawVerdict(state: State): void {
  const { tone, word, detail } = verdictOf(state);
  byId("verdict").className = tone;
  fill("health", [word]);
  fill("detail", detail);
  // A hidden page asks nothing, so its tab must not go on saying that all is well.
  const isTold = state.signIn === undefined && state.answers.status && !document.hidden;
  document.title = isTold ? `${word} · Ringlet` : "Ringlet";
}

function verdictOf({ answers: { status, answeredAt, lostContact } }: State): Verdict {
  if (lostContact !== undefined) {
    const since = answeredAt
      ? `This page is from ${timeOfDay(answeredAt)}${status?.available === false ? ", in an outage" : ""}.`
      : "Trying again.";
    const detail = [`${lostContact}. ${since}`, ...otherPeers(status)];
    return { tone: "stale", word: status ? "Out of date" : "No answer", detail };
  }
  if (!status) return { tone: "busy", word: "Connecting", detail: [] };
  const { healthy, condition = healthy ? "healthy" : "degraded" } = status;
  if (condition === "outage") return { tone: "bad", word: "Outage", detail: [outageText(status)] };
  // A gateway may pass on the status of a peer of release 0.1.0, which does not know whether every key is served.
  const served = status.available ? "Every key is served" : "It is not healthy";
  const details = {
    healthy: "Every peer is alive and caught up.",
    busy: `${served}. Routine work is under way.`,
    degraded: `${served}, but something needs attention.`,
  };
  const looks = { healthy: ["good", "Healthy"], busy: ["busy", "Busy"], degraded: ["warn", "Degraded"] } as const;
  const [tone, word] = looks[condition];
  return { tone, word, detail: [details[condition]] };
}

function outageText({ unavailable = [], members }: Status): string {
  const silent = members.filter(({ state, items }) => state !== "removed" && items === undefined).length;
  const peers = silent > 0 ? ` No answer from ${silent} of ${counted(members.length, "peer")}.` : "";
  const [worst, least] = [unavailable[0], unavailable.at(-1)];
  if (!worst || !least) return `Some requests fail: see the problems.${peers}`;
  const shares = [...new Set([least, worst].map(({ share }) => formatShare(share)))].join(" to ");
  const tables = unavailable.length === 1 ? `table “${worst.table}”` : counted(unavailable.length, "table");
  return `${shares} of keys are unavailable, in ${tables}.${peers}`;
}

/** Only if the browser reached this peer at its own address. Behind a proxy, the others' would lead nowhere. */
function otherPeers(status: Status | undefined): Child[] {
  if (status?.self.address.replace("127.0.0.1", "localhost") !== location.host.replace("127.0.0.1", "localhost"))
    return [];
  const others = status.members.filter(({ id, liveness }) => id !== status.self.id && liveness === "alive");
  return others
    .slice(0, MAX_OTHER_PEERS)
    .flatMap(({ address }, at) => [
      at === 0 ? " Try " : ", ",
      html("a", [address], { href: `${location.protocol}//${address}/${location.hash}` }),
    ]);
}
