import type { TableInfo } from "../client/descriptions.js";
import { hasToken } from "./api.js";
import { drawCluster } from "./cluster-page.js";
import { itemView, listView, livePill } from "./data-views.js";
import { byId, counted, html } from "./elements.js";
import { fill, fillPart } from "./fill.js";
import { locationView } from "./location.js";
import { colourOf } from "./peers.js";
import { chosenInfo, chosenTable, known, type State } from "./state.js";
import { drawVerdict } from "./verdict.js";
import { linkTo } from "./view.js";

export function draw(state: State): void {
  const { view, signIn } = state;
  const { status, lostContact } = state.answers;
  const isSigningIn = signIn !== undefined;
  const page = view.page === "data" ? "data" : "cluster";
  const wasSigningIn = !byId("sign-in").hidden;
  byId("sign-in").hidden = !isSigningIn;
  if (isSigningIn && !wasSigningIn) byId("token").focus();
  fill("refusal", [signIn]);
  byId("token").ariaInvalid = String(Boolean(signIn));
  byId("sign-out").hidden = !hasToken();
  for (const id of ["pages", "verdict"]) byId(id).hidden = isSigningIn;
  for (const name of ["cluster", "data"]) {
    byId(name).hidden = name !== page || !status;
    byId(`to-${name}`).setAttribute("href", linkTo({ ...view, page: name }));
    byId(`to-${name}`).ariaCurrent = name === page ? "page" : null;
  }
  byId("content").classList.toggle("stale", lostContact !== undefined && !isSigningIn);
  drawVerdict(state);
  const identity =
    status && `Cluster ${status.cluster.slice(0, 8)} at epoch ${status.epoch}, seen from ${status.self.address}`;
  for (const id of ["identity", "footer"]) fill(id, [identity]);
  if (!status) return;
  for (const { id } of status.members) colourOf(id);
  drawTables(state);
  if (page === "data") drawData(state);
  else drawCluster(state, status);
}

function drawData(state: State): void {
  const { view, answers } = state;
  const { list, location, lostContact, status } = answers;
  const watched = view.key === undefined ? undefined : answers.watched;
  const hint = view.key === undefined ? "Choose an item from the list, or enter its key." : "Reading…";
  fillPart(
    "list",
    list,
    (page) => listView(page, { ...view, table: chosenTable(state) }, watched?.seen[0]?.item),
    "Listing…",
  );
  fillPart("item", watched, itemView, hint);
  // A watch whose key has lost its quorum keeps trying in silence.
  const mayBeCutOff = status?.unavailable?.some(({ table }) => table === chosenTable(state));
  fill("live", [livePill(watched, lostContact === undefined && !mayBeCutOff)]);
  // The item has the same reason as its location, if that could not be found.
  fillPart("item-location", known(location), (found) => locationView(found, status?.members ?? []));
}

/** Each page has its own copy of these. */
function drawTables(state: State): void {
  const { tables = [], status } = state.answers;
  const [table, info] = [chosenTable(state), chosenInfo(state)];
  // A link may name a table that is gone. Showing another in its place would mislead.
  const names = new Set([...tables.map(({ name }) => name), ...(table === undefined ? [] : [table])]);
  for (const select of document.querySelectorAll<HTMLSelectElement>("select.table")) {
    fill(
      select,
      [...names].map((name) => html("option", [name], { "data-id": name })),
    );
    if (select.value !== table) select.value = table ?? "";
  }
  const items = status?.tables?.find(({ name }) => name === table)?.items;
  const facts = info
    ? [
        ...traitsOf(info),
        ...(items === undefined ? [] : [`${status?.healthy ? "" : "about "}${counted(items, "item")}`]),
      ]
    : [];
  for (const label of document.querySelectorAll(".table-kind")) fill(label, [facts.join(" · ")]);
  for (const field of document.querySelectorAll<HTMLElement>(".if-sorted")) field.hidden = !info?.sort;
}

function traitsOf({ ordered, strong, replicas }: TableInfo): string[] {
  return [ordered ? "ordered" : "hashed", strong ? "strong" : "quorum", counted(replicas, "replica")];
}
