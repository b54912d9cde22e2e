import { formatSize } from "../base/units.js";
import type { Location, RangeInfo, TableInfo } from "../client/descriptions.js";
import type { HotReport } from "../protocol/hot-report.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import type { Status } from "../protocol/status.js";
import { byId, type Child, counted, fill, html, pill, whole } from "./elements.js";
import { hotView, rangeRates } from "./hot.js";
import { locationView } from "./location.js";
import { membersView } from "./members.js";
import { movesView } from "./moves.js";
import { colourOf } from "./peers.js";
import { arcsView, centreView, loadView, marksView, type RingScene } from "./ring.js";

/** All that the page shows. A part that could not be fetched holds the reason. */
export interface State {
  status?: Status;
  /** Why the status is out of date. */
  lostContact?: string | undefined;
  tables: readonly TableInfo[];
  table: string;
  ranges: readonly RangeInfo[];
  moves?: RebalanceProgress | Error;
  hot?: HotReport | Error;
  location?: Location | Error | undefined;
  filter: string;
  pinnedPeer?: string | undefined;
  pointedPeer?: string | undefined;
  pointedRange?: number | undefined;
}

export function draw(state: State): void {
  const { status, lostContact, filter, pinnedPeer: pinned } = state;
  byId("contact").hidden = lostContact === undefined;
  fill("contact", [lostContact]);
  document.querySelector("main")?.classList.toggle("stale", lostContact !== undefined);
  if (!status) return;
  const { members, problems, cluster, epoch, self } = status;
  for (const { id } of members) colourOf(id);
  const hot = known(state.hot);
  const rates = new Map(hot?.peers.map(({ id, rate }) => [id, rate]));
  fill("health", [lostContact === undefined ? healthPill(status) : pill("unknown", "bad")]);
  fill("identity", [`Cluster ${cluster.slice(0, 8)} at epoch ${epoch}, as ${self.address} sees it`]);
  fill("totals", totalsView(status, known(state.moves), hot));
  byId("problems-card").hidden = problems.length === 0;
  byId("notices-card").hidden = !status.notices?.length;
  fill("notices", status.notices?.map((notice) => html("li", [notice])) ?? []);
  const listed = problems.map((problem) => html("li", [problem]));
  fill("problems", listed);
  fill("members", membersView({ members, rates, filter, pinned }));
  drawPart("moves", state.moves, movesView);
  drawPart("hot", state.hot, (report) => hotView(report, orderedTables(state)));
  drawPart("location", state.location, (location) => locationView(location, members));
  drawTables(state);
  drawBands(state);
  drawPointer(state);
}

export function drawBands(state: State): void {
  const scene = sceneOf(state);
  fill("arcs", arcsView(scene));
  fill("load", loadView(scene));
}

export function drawPointer(state: State): void {
  const scene = sceneOf(state);
  fill("marks", marksView(scene));
  fill("centre", scene.ranges.length > 0 ? centreView(scene) : []);
}

function drawTables({ tables, table }: State): void {
  const select = byId<HTMLSelectElement>("table");
  const options = tables.map(({ name }) => html("option", [name]));
  fill(select, options);
  if (select.value !== table) select.value = table;
  const info = tables.find(({ name }) => name === table);
  if (!info) return;
  const kind = `${info.ordered ? "ordered" : "hashed"} · ${info.strong ? "strong" : "quorum"}`;
  fill("table-kind", [`${kind} · ${counted(info.replicas, "replica")}`]);
  byId("sort").hidden = !info.sort;
}

function sceneOf(state: State): RingScene {
  const hot = known(state.hot);
  return {
    ranges: state.ranges,
    members: state.status?.members ?? [],
    rates: hot ? rangeRates(hot, state.table, orderedTables(state)) : new Map(),
    peer: state.pointedPeer ?? state.pinnedPeer,
    pointed: state.pointedRange,
    location: known(state.location),
  };
}

function healthPill({ healthy, problems }: Status): HTMLElement {
  return healthy ? pill("healthy", "good") : pill(counted(problems.length, "problem"), "warn");
}

function totalsView({ members }: Status, moves: RebalanceProgress | undefined, hot: HotReport | undefined): Child[] {
  const sum = (field: "items" | "bytes"): number => members.reduce((total, member) => total + (member[field] ?? 0), 0);
  const atLeast = members.some(({ items }) => items === undefined) ? "≥ " : "";
  const totals = {
    "Peers alive": `${members.filter(({ liveness }) => liveness === "alive").length} of ${members.length}`,
    "Copies of items": atLeast + whole(sum("items")),
    Stored: atLeast + formatSize(sum("bytes")),
    "Requests a second": hot ? whole(hot.rate) : "–",
    "Ranges moving": moves ? whole(moves.moving) : "–",
  };
  return Object.entries(totals).map(([name, figure]) => html("div", [html("dt", [name]), html("dd", [figure])]));
}

function orderedTables({ tables }: State): Set<string> {
  return new Set(tables.filter(({ ordered }) => ordered).map(({ name }) => name));
}

function known<Part>(part: Part | Error | undefined): Part | undefined {
  return part instanceof Error ? undefined : part;
}

function drawPart<Part>(id: string, part: Part | Error | undefined, view: (part: Part) => Child[]): void {
  if (part instanceof Error) fill(id, [html("p.bad", [part.message])]);
  else fill(id, part === undefined ? [] : view(part));
}
