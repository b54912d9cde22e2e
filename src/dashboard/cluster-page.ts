import type { Status } from "../protocol/status.js";
import { byId, type Child, html } from "./elements.js";
import { fill, fillPart } from "./fill.js";
import { hotView, rangeRates } from "./hot.js";
import { locationView } from "./location.js";
import { membersView } from "./members.js";
import { movesView } from "./moves.js";
import { arcsView, marksView, outerView, type RingScene } from "./ring.js";
import { centreView, spokenRange } from "./ring-centre.js";
import { chosenInfo, chosenTable, known, type State } from "./state.js";
import { totalsView } from "./totals.js";
import { damageView, lagView, repairText } from "./upkeep.js";

/** Status lists the causes first, and their effects would push the rest of the page out of sight. */
const FIRST_PROBLEMS = 6;

export function drawCluster(state: State, status: Status): void {
  const { answers, filter, view } = state;
  const { members, problems, notices = [], condition } = status;
  const hot = known(answers.hot);
  const rates = new Map(hot?.peers.map(({ id, rate }) => [id, rate]));
  const listed = (sentences: readonly string[]): Child[] => sentences.map((sentence) => html("li", [sentence]));
  byId("problems-card").className = condition === "outage" ? "bad" : "warn";
  drawCard("problems", listed(problems.slice(0, FIRST_PROBLEMS)));
  drawCard("more-problems", listed(problems.slice(FIRST_PROBLEMS)));
  fill("more-count", [`${problems.length - FIRST_PROBLEMS} more`]);
  drawCard("notices", listed(notices));
  drawCard("damage", damageView(members));
  drawCard("lag", lagView(status));
  fill("totals", totalsView(status, hot));
  fill("members", membersView({ members, rates, filter, pinned: view.peer }));
  fill("repair", [repairText(members)]);
  fillPart("moves", answers.moves, movesView);
  fillPart("hot", answers.hot, (report) => hotView(report, orderedTables(state)));
  fillPart("location", answers.location, (location) => locationView(location, members));
  drawRing(state);
}

export function drawRing(state: State): void {
  const scene = sceneOf(state);
  fill("arcs", arcsView(scene));
  fill("outer", outerView(scene));
  drawPointer(state);
}

export function drawPointer(state: State): void {
  const scene = sceneOf(state);
  fill("marks", marksView(scene));
  fillPart("centre", state.answers.ranges, () => centreView(scene));
  Object.assign(byId("ring"), {
    ariaValueMax: String(Math.max(1, scene.ranges.length)),
    ariaValueNow: String((scene.pointed ?? 0) + 1),
    ariaValueText: spokenRange(scene),
  });
}

function drawCard(id: string, rows: readonly Child[]): void {
  byId(`${id}-card`).hidden = rows.length === 0;
  fill(id, rows);
}

const NO_RANGES: RingScene["ranges"] = [];

function sceneOf(state: State): RingScene {
  const { answers, view } = state;
  const [hot, table, info] = [known(answers.hot), chosenTable(state), chosenInfo(state)];
  const isFailing = answers.status?.unavailable?.some((failing) => failing.table === table);
  return {
    ranges: known(answers.ranges) ?? NO_RANGES,
    members: answers.status?.members ?? [],
    rates: hot && table !== undefined ? rangeRates(hot, table, orderedTables(state)) : new Map(),
    totalRate: hot?.rate ?? 0,
    quorum: isFailing && info ? Math.max(info.r, info.w) : 0,
    peer: state.pointedPeer ?? view.peer,
    pointed: state.pointedRange,
    location: known(answers.location),
  };
}

function orderedTables({ answers: { tables = [] } }: State): Set<string> {
  return new Set(tables.filter(({ ordered }) => ordered).map(({ name }) => name));
}
