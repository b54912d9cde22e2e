import { expect, test } from "vitest";
import { editRanges, nextMap } from "../../src/ring/next-map.js";
import { clusterOf } from "./placement.js";

const founded = clusterOf(..."abc");
const marked = editRanges(founded.tables, (range) => ({ ...range, mark: 5 }));
const map = nextMap(founded, { removed: ["gone"], tables: marked });
const withRanges = (edit) => ({ tables: editRanges(map.tables, (range) => ({ ...range, ...edit(range) })) });

test.each([
  ["lowers the feature level", { level: 1 }, /feature level/],
  ["readmits a removed peer", { removed: [] }, /stay removed/],
  ["lowers a mark", withRanges(() => ({ mark: 4 })), /mark/],
  ["reorders a list unfenced", withRanges(({ replicas }) => ({ replicas: replicas.toReversed() })), /generation/],
  ["begins a move unfenced", withRanges(() => ({ next: ["a"] })), /generation/],
])("an edit that %s is stopped", (_, change, why) => {
  expect(() => nextMap(map, change)).toThrow(why);
});
