import { expect, test } from "vitest";
import type { ClusterMap, Range } from "../../src/ring/cluster-map.js";
import { isQuorum, stayingQuorumSize, writeOrder } from "../../src/ring/quorum.js";

const PEERS = ["a", "b", "c", "d", "e", "f"];

const subsetsOf = (peers: readonly string[]) =>
  Array.from({ length: 2 ** peers.length }, (_, bits) => peers.filter((_, at) => (bits >> at) & 1));

test("peers of the write order make a quorum just when there are as many as an origin asks, in every move", () => {
  const wrong: unknown[] = [];
  for (let count = 1; count <= PEERS.length; count++) {
    for (const next of [undefined, ...subsetsOf(PEERS).slice(1)]) {
      const range = { replicas: PEERS.slice(0, count), next } as Range;
      const map = { members: PEERS.map((id) => ({ id })), tables: [{ ring: [range] }] } as unknown as ClusterMap;
      for (const w of [undefined, 1, 2, 3, 4, 5, 6]) {
        for (const asked of subsetsOf(writeOrder(map, range))) {
          if (isQuorum(range, w, asked) !== asked.length >= stayingQuorumSize(range, w))
            wrong.push({ range, w, asked });
        }
      }
    }
  }
  expect(wrong.slice(0, 3)).toEqual([]);
});
