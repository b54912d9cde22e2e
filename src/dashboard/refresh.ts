// Keeps the answers about the cluster fresh.
import type { Location, RangeInfo, TableInfo } from "../client/descriptions.js";
import type { HotReport } from "../protocol/hot-report.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import type { Status } from "../protocol/status.js";
import { explained, hasToken, itemPath, keepToken, Refusal, read } from "./api.js";
import { followData } from "./data.js";
import { byId } from "./elements.js";
import { draw } from "./page.js";
import { poll } from "./polling.js";
import { chosenTable, known, STALE_MS, state } from "./state.js";

/** Each of these has the peer ask every other, so the dearer one is asked less often. */
const STATUS_MS = 1000;
const HOT_MS = 3000;
const WAS_HIDDEN = "Nothing is fetched while the tab is hidden";

/** What each part was fetched for. It is fetched again when that changes. */
let fetchedFor: { tables?: string; ranges?: string; location?: string } = {};
let staleTimer: ReturnType<typeof setTimeout> | undefined;

/** By a timer of its own, since a request to a frozen peer neither succeeds nor fails. */
function expectAnswer(): void {
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => {
    const { lostContact = WAS_HIDDEN } = state.answers;
    if (lostContact === WAS_HIDDEN)
      state.answers.lostContact = document.hidden ? WAS_HIDDEN : "The peer does not answer";
    draw(state);
  }, STALE_MS);
}

async function refreshStatus(): Promise<void> {
  const { answers } = state;
  const status = await read<Status>("status").catch(explained);
  if (status instanceof Refusal && status.needsToken) {
    askForToken(hasToken() ? "The peer no longer accepts the token that you signed in with." : "");
    return;
  }
  if (status instanceof Error) answers.lostContact = status.message;
  else {
    Object.assign(answers, { status, answeredAt: new Date(), lostContact: undefined });
    expectAnswer();
    wakeMap();
  }
  draw(state);
}

async function refreshMap(): Promise<void> {
  const { answers } = state;
  if (!answers.status || answers.lostContact) return;
  const before = { ...answers };
  const map = [answers.status.epoch, ...answers.status.members.map(({ address }) => address)].join();
  if (fetchedFor.tables !== map) {
    const found = await read<{ tables: TableInfo[] }>("tables").catch(explained);
    if (found instanceof Error) answers.ranges = found;
    else [answers.tables, fetchedFor.tables] = [found.tables, map];
  }
  followData();
  const table = chosenTable(state);
  if (table !== undefined) await Promise.all([refreshRanges(map, table), refreshLocation(map, table)]);
  if (answers.tables !== before.tables || answers.ranges !== before.ranges) draw(state);
}

async function refreshRanges(map: string, table: string): Promise<void> {
  const wanted = `${map} ${table}`;
  if (fetchedFor.ranges === wanted && known(state.answers.ranges)) return;
  const found = await read<{ ranges: RangeInfo[] }>(`ring/${encodeURIComponent(table)}`).catch(explained);
  // The choice may have changed while the answer was on its way.
  if (table !== chosenTable(state)) return;
  state.answers.ranges = found instanceof Error ? found : found.ranges;
  fetchedFor.ranges = wanted;
}

async function refreshLocation(map: string, table: string): Promise<void> {
  const { view, answers } = state;
  const { key, sort } = view;
  const wanted = JSON.stringify([map, table, key, sort]);
  const isFinal = known(answers.location) || (answers.location instanceof Refusal && answers.location.status < 500);
  if (key === undefined || (fetchedFor.location === wanted && isFinal)) return;
  const find = async (): Promise<Location> => read(`where/${itemPath(table, key, sort)}`);
  const found = await find().catch(explained);
  if (view !== state.view) return;
  const isNew = answers.location === undefined;
  [answers.location, fetchedFor.location] = [found, wanted];
  draw(state);
  if (isNew) byId("location").scrollIntoView({ block: "nearest" });
}

/** A settled cluster has nothing new to say until its epoch changes. */
async function refreshMoves(): Promise<void> {
  const { answers, view } = state;
  const [moves, { status }] = [known(answers.moves), answers];
  if (!status || view.page === "data" || (moves?.settled && status.settled && moves.epoch === status.epoch)) return;
  keep("moves", await read<RebalanceProgress>("moves").catch(explained));
}

async function refreshHot(): Promise<void> {
  if (state.answers.status && state.view.page !== "data") keep("hot", await read<HotReport>("hot").catch(explained));
}

/** While the peer is away, the page says so once, and each part keeps the last that was known. */
function keep<Name extends "moves" | "hot">(name: Name, answer: (typeof state.answers)[Name]): void {
  const isPeerAway = answer instanceof Error && (!(answer instanceof Refusal) || state.answers.lostContact);
  if (!isPeerAway) state.answers[name] = answer;
  draw(state);
}

const wakeMap = poll(STATUS_MS, refreshMap);
const wakeMoves = poll(STATUS_MS, refreshMoves);
const wakeHot = poll(HOT_MS, refreshHot);
const wakeStatus = poll(STATUS_MS, async () => {
  const isFirst = !state.answers.status;
  await refreshStatus();
  if (isFirst) refreshView();
});

export function refreshView(): void {
  for (const wake of [wakeMap, wakeMoves, wakeHot]) wake();
}

/** At the start, after signing in, and when the page is shown again. */
export function refreshAll(): void {
  if (!document.hidden && state.signIn === undefined) expectAnswer();
  wakeStatus();
  refreshView();
}

function askForToken(reason: string): void {
  keepToken(undefined);
  clearTimeout(staleTimer);
  fetchedFor = {};
  Object.assign(state, { answers: {}, signIn: reason });
  followData();
  draw(state);
}
