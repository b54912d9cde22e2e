import { drawRing } from "./cluster-page.js";
import { followData } from "./data.js";
import { byId } from "./elements.js";
import { draw } from "./page.js";
import { refreshAll, refreshView } from "./refresh.js";
import { listenToRing } from "./ring-input.js";
import { listenForSignIn } from "./sign-in.js";
import { chosenTable, state } from "./state.js";
import { linkTo, OF_NO_TABLE, type View, viewInUrl } from "./view.js";

/** Each has the name of a field of the view. */
const inputsOf = (form: ParentNode): HTMLInputElement[] => [...form.querySelectorAll<HTMLInputElement>("input[name]")];

function go(change: View): void {
  const link = linkTo({ ...state.view, table: chosenTable(state), ...change });
  if (link !== location.hash) history.pushState(null, "", link);
  show(state.view);
}

/** Brings the page from the view `before` to the one in the URL. */
function show(before: View): void {
  const table = chosenTable(state);
  const view = viewInUrl();
  state.view = view;
  const isNewTable = table !== chosenTable(state);
  const isNewItem = isNewTable || view.key !== before.key || view.sort !== before.sort;
  if (isNewTable) [state.answers.ranges, state.pointedRange] = [undefined, undefined];
  if (isNewItem) state.answers.location = undefined;
  for (const input of inputsOf(document)) {
    const field = input.name as keyof View;
    // Other boxes may hold what the user is still typing.
    if (isNewTable || view[field] !== before[field]) input.value = view[field] ?? "";
  }
  followData();
  refreshView();
  draw(state);
  // On a phone the item is above the list, so one that was chosen far down would open out of sight.
  if (isNewItem && view.page === "data") byId("get").scrollIntoView({ block: "nearest" });
}

function peerAt({ target }: Event): string | undefined {
  return (target as Element).closest<HTMLElement>("tr[data-id]")?.dataset.id;
}

for (const id of ["where", "get", "narrow"]) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    const entered = inputsOf(byId(id)).map(({ name, value }) => [name, value.toWellFormed() || undefined]);
    const { hash } = location;
    go({ ...Object.fromEntries(entered), ...(id === "narrow" && { cursor: undefined }) });
    if (id === "narrow" && hash === location.hash) followData({ anew: true });
  });
}
for (const select of document.querySelectorAll<HTMLSelectElement>("select.table")) {
  select.addEventListener("change", () => go({ ...OF_NO_TABLE, table: select.value }));
}
const members = byId("members");
members.addEventListener("pointerover", (event) => drawRing(Object.assign(state, { pointedPeer: peerAt(event) })));
members.addEventListener("pointerleave", () => drawRing(Object.assign(state, { pointedPeer: undefined })));
members.addEventListener("click", (event) =>
  go({ peer: peerAt(event) === state.view.peer ? undefined : peerAt(event) }),
);
byId("filter").addEventListener("input", () =>
  draw(Object.assign(state, { filter: byId<HTMLInputElement>("filter").value })),
);
// The link that was followed is about to go, and the focus would fall back to the top of the page.
byId("list").addEventListener("click", ({ target }) => (target as Element).matches(".pages a") && byId("list").focus());
listenToRing();
listenForSignIn();

addEventListener("hashchange", () => show(state.view));
document.addEventListener("visibilitychange", () => {
  followData();
  refreshAll();
  draw(state);
});
show({});
refreshAll();
