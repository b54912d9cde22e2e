import type { Location, RangeInfo, TableInfo } from "../client/descriptions.js";
import type { HotReport } from "../protocol/hot-report.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import type { Status } from "../protocol/status.js";
import { poll, read } from "./api.js";
import { byId } from "./elements.js";
import { turnAt } from "./geometry.js";
import { draw, drawBands, drawPointer, type State } from "./page.js";
import { arcsOf } from "./ranges.js";
import { INNER } from "./ring.js";

/** Each of these has the peer ask every other, so the dearer ones are asked less often. */
const STATUS_MS = 1000;
const HOT_MS = 3000;
const DEFAULT_TABLE = "default";

const state: State = { tables: [], table: DEFAULT_TABLE, ranges: [], filter: "" };
/** The key in the box, as the rest of a path. */
let sought: string | undefined;
let drawnEpoch: number | undefined;

const reason = (error: Error): Error => error;

async function refreshStatus(): Promise<void> {
  try {
    const status = await read<Status>("status");
    const isNew = status.epoch !== drawnEpoch || addressesIn(status) !== addressesIn(state.status);
    Object.assign(state, { status, lostContact: undefined });
    if (isNew) await refreshMap(status.epoch);
  } catch (error) {
    state.lostContact = `This peer does not answer, so the page is out of date. Trying again. ${(error as Error).message}`;
  }
  draw(state);
}

function addressesIn(status: Status | undefined): string | undefined {
  return status?.members.map(({ address }) => address).join();
}

async function refreshMap(epoch: number): Promise<void> {
  drawnEpoch = undefined;
  state.tables = (await read<{ tables: TableInfo[] }>("tables")).tables;
  if (!state.tables.some(({ name }) => name === state.table)) choose(DEFAULT_TABLE);
  await Promise.all([refreshRing(), refreshLocation()]);
  drawnEpoch = epoch;
}

/** The table may be changed, or dropped, while the answer is on its way. */
async function refreshRing(): Promise<void> {
  const { table } = state;
  const { ranges } = await read<{ ranges: RangeInfo[] }>(`ring/${table}`);
  if (table === state.table) state.ranges = ranges;
}

async function refreshLocation(): Promise<void> {
  const asked = sought;
  const location = asked === undefined ? undefined : await read<Location>(`where/${asked}`).catch(reason);
  if (asked === sought) state.location = location;
}

/** A settled cluster has nothing new to say until its epoch changes. */
async function refreshMoves(): Promise<void> {
  const { moves, status } = state;
  if (moves && !(moves instanceof Error) && moves.settled && status?.settled && moves.epoch === status.epoch) return;
  state.moves = await read<RebalanceProgress>("moves").catch(reason);
  draw(state);
}

async function refreshHot(): Promise<void> {
  state.hot = await read<HotReport>("hot").catch(reason);
  draw(state);
}

function choose(table: string): void {
  sought = undefined;
  byId<HTMLInputElement>("sort").value = "";
  Object.assign(state, { table, ranges: [], location: undefined, pointedRange: undefined });
}

async function seek(key: string, sort: string): Promise<void> {
  // A browser resolves these in a path, however they are encoded.
  const isDots = key === "." || key === "..";
  const query = sort === "" ? "" : `?${new URLSearchParams({ sort })}`;
  sought = key === "" || isDots ? undefined : `${state.table}/${encodeURIComponent(key.toWellFormed())}${query}`;
  await refreshLocation();
  if (isDots) state.location = new Error(`A browser cannot send this key: run "ringlet where ${key}"`);
  draw(state);
}

function peerAt({ target }: Event): string | undefined {
  return (target as Element).closest<HTMLElement>("[data-peer]")?.dataset.peer;
}

function rangeAt({ clientX, clientY }: PointerEvent): number | undefined {
  const toDrawing = byId<SVGSVGElement>("ring").getScreenCTM()?.inverse();
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toDrawing);
  const radius = Math.hypot(x, y);
  return radius < INNER || radius > 300 ? undefined : arcsOf(state.ranges).findIndex(({ to }) => turnAt(x, y) < to);
}

function on<Type extends keyof HTMLElementEventMap>(
  id: string,
  type: Type,
  change: (event: HTMLElementEventMap[Type]) => Partial<State>,
  redraw = draw,
): void {
  byId(id).addEventListener(type, (event) => redraw(Object.assign(state, change(event))));
}

on("ring", "pointermove", (event) => ({ pointedRange: rangeAt(event) }), drawPointer);
on("ring", "pointerleave", () => ({ pointedRange: undefined }), drawPointer);
on("members", "pointerover", (event) => ({ pointedPeer: peerAt(event) }), drawBands);
on("members", "pointerleave", () => ({ pointedPeer: undefined }), drawBands);
on("members", "click", (event) => ({ pinnedPeer: peerAt(event) === state.pinnedPeer ? undefined : peerAt(event) }));
on("filter", "input", () => ({ filter: byId<HTMLInputElement>("filter").value }));

byId("table").addEventListener("change", () => {
  choose(byId<HTMLSelectElement>("table").value);
  drawnEpoch = undefined;
  void refreshStatus();
});
byId("where").addEventListener("submit", (event) => {
  event.preventDefault();
  void seek(byId<HTMLInputElement>("key").value, byId<HTMLInputElement>("sort").value);
});

void poll(STATUS_MS, refreshStatus);
void poll(STATUS_MS, refreshMoves);
void poll(HOT_MS, refreshHot);
