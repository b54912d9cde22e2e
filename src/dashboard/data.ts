// Fetches the list and follows the item that the view names. It only ever reads.
import { explained, itemPath, Refusal, readText } from "./api.js";
import { eventsAt } from "./events.js";
import { type Page, parseItem, parsePage } from "./items.js";
import { draw } from "./page.js";
import { chosenTable, state, type Watched } from "./state.js";

const PAGE_ITEMS = 20;
/** A narrow list of a large table may begin with many empty pages. After these, the user decides whether to go on. */
const MAX_EMPTY_PAGES = 10;
const MAX_STATES_KEPT = 6;
const RETRY_MS = 1000;

/** One piece of work at a time, which is abandoned when another is wanted. */
class Latest {
  private wanted: string | undefined;
  private running = new AbortController();

  run(wanted: string | undefined, work: (signal: AbortSignal) => Promise<void>): void {
    if (wanted === this.wanted) return;
    this.running.abort();
    [this.wanted, this.running] = [wanted, new AbortController()];
    if (wanted !== undefined) void work(this.running.signal);
  }
}

const listing = new Latest();
const watching = new Latest();

/** With `anew`, the list is fetched again even if the view is the same. */
export function followData({ anew = false } = {}): void {
  const { page, key, sort, of, prefix, where, cursor } = state.view;
  const table = page === "data" && state.answers.tables ? chosenTable(state) : undefined;
  const query = { key: of, prefix, where, cursor };
  if (anew) listing.run(undefined, async () => {});
  listing.run(table && JSON.stringify([table, query]), async (signal) => {
    state.answers.list = undefined;
    const list = await fetchPage(table ?? "", query, signal).catch(explained);
    if (!signal.aborted) state.answers.list = list;
    draw(state);
  });
  // A browser has only six connections to a host for all its tabs, and each stream takes one.
  const isWatched = table !== undefined && key !== undefined && !document.hidden;
  watching.run(isWatched ? JSON.stringify([table, key, sort]) : undefined, (signal) =>
    watch(() => itemPath(table ?? "", key ?? "", sort), signal),
  );
}

async function fetchPage(table: string, query: Record<string, string | undefined>, signal: AbortSignal): Promise<Page> {
  for (let pages = 1, { cursor } = query; ; pages++) {
    const given = Object.entries({ ...query, cursor, limit: String(PAGE_ITEMS) });
    const parameters = new URLSearchParams(given.filter((pair): pair is [string, string] => pair[1] !== undefined));
    const page = parsePage(await readText(`kv/${encodeURIComponent(table)}?${parameters}`));
    if (page.items.length > 0 || !page.cursor || pages === MAX_EMPTY_PAGES || signal.aborted) return page;
    cursor = page.cursor;
  }
}

async function watch(path: () => string, signal: AbortSignal): Promise<void> {
  const { answers } = state;
  let lastId: string | undefined;
  let seen: Watched["seen"] = [];
  answers.watched = undefined;
  const follow = async (): Promise<Error> => {
    for await (const { id, data } of eventsAt(`watch/${path()}`, signal)) {
      // A new stream begins with the present state, which is no change if the last stream ended with it.
      if (id !== lastId) seen = [{ item: parseItem(data), at: new Date() }, ...seen].slice(0, MAX_STATES_KEPT);
      if (!signal.aborted) answers.watched = { seen };
      lastId = id;
      drawSoon();
    }
    return new Error("The peer has ended the stream");
  };
  while (!signal.aborted) {
    const failure = await follow().catch(explained);
    if (signal.aborted) return;
    answers.watched = { seen, failure };
    draw(state);
    if (failure instanceof Refusal && failure.status < 429) return;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

let isDrawDue = false;

/** A hot key changes far more often than a screen does. */
function drawSoon(): void {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw(state);
  });
}
