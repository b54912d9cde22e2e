import { afterEach, expect, test, vi } from "vitest";
import { FrontEnd } from "../../src/dynamodb/front-end.js";
import { describeFailure, runSeed } from "./run-seed.js";
import type { Scenario } from "./scenario.js";

const AIM: Partial<Scenario> = {
  dynamodb: true,
  peers: 3,
  tables: ["strong"],
  layout: { partitioning: "fixed", ranges: 2 },
  faults: ["crash", "partition", "reset"],
  kindsPerRound: [3, 3],
  strikes: 3,
  durationMs: 1500,
  operations: 10,
  haste: 1,
  skewsMs: [],
  disaster: false,
  backups: true,
  watchers: false,
  lockers: false,
};

afterEach(() => void vi.restoreAllMocks());

test("calls of the DynamoDB API have one effect each, through retries and faults", async () => {
  const outcome = await runSeed(2, AIM);
  expect(outcome.problems, describeFailure(outcome)).toEqual([]);
  for (const kind of ["ok", "condition-failed", "retries"])
    expect(outcome.counts[`DynamoDB calls: ${kind}`]).toBeGreaterThan(0);
});

test("a front end that ignores invocation ids is caught, on items and in transfers", async () => {
  const { answer } = FrontEnd.prototype;
  vi.spyOn(FrontEnd.prototype, "answer").mockImplementation(function (db, headers, body) {
    return answer.call(this, db, { "x-amz-target": headers["x-amz-target"] }, body);
  });
  const problems = (await runSeed(2, { ...AIM, faults: ["delay"], backups: false })).problems.join("\n");
  expect(problems).toMatch(/^not linearizable in dynamodb\//m);
  expect(problems).toMatch(/^duplicate append in dynamodb\//m);
});
