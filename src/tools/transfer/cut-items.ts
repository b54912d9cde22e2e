import { type Content, contentLiveUntil } from "../../model/content.js";
import { decodeSet, decodeStrong, type RecordBytes } from "../../model/record.js";
import { shownContents } from "../../model/version-set.js";
import { isSameAttempt } from "../../model/work.js";
import type { Table } from "../../ring/cluster-map.js";
import type { Cut } from "./cut.js";
import type { Chunk } from "./export.js";
import type { Item } from "./json-lines.js";

/** The items of a table that are live at `now`, a page at a time. */
export async function* chunksOfCut(
  cut: Cut,
  table: Table,
  now: number,
  lineOf: (item: Item, table: Table) => string,
): AsyncGenerator<Chunk> {
  for await (const page of cut.pages(table)) {
    const chunk = { text: "", items: 0 };
    for (const { position, record } of page) {
      const contents = table.options.strong
        ? [await settledContent(cut, record)].filter((content) => contentLiveUntil(content) > now)
        : shownContents(decodeSet(record), now);
      if (contents.length === 0) continue;
      chunk.text += `${lineOf({ position, reading: { contents } }, table)}\n`;
      chunk.items++;
    }
    if (chunk.items > 0) yield chunk;
  }
}

/** What a strong record stands for in the cut. Any other record that bears on that must come from `Cut.get`. */
async function settledContent(cut: Cut, record: RecordBytes): Promise<Content> {
  const { content, work } = decodeStrong(record, "skip").state;
  const intent = work?.intent;
  if (!intent?.write) return content;
  // A decision is forgotten only after its last resolve, so a cut that has the intent has the decision, if any came before.
  const decider = await cut.get(intent.decider);
  const decisions = (decider && decodeStrong(decider, "skip").state.work?.decisions) ?? [];
  return decisions.some((decision) => isSameAttempt(decision, intent)) ? intent.write.content : content;
}
