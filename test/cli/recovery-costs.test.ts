import { expect, test } from "vitest";
import { costToTransactions } from "../../src/cli/recovery-costs.js";

const lost = (table: string) => ({ losses: [{ table }] });
const damaged = (table: string) => ({ losses: [], damaged: [{ tables: [{ table, spans: 1 }] }] });

test.each([lost, damaged])("recover says which transactions it may tear (%#)", (preview) => {
  const cost = (table: string) => costToTransactions(preview(table) as never, ["accounts"]).join(" ");
  expect(cost("default")).toBe("");
  expect(cost("accounts")).toMatch(/keeps its other writes/);
  expect(cost("/transactions")).toMatch(/HALF APPLIED in any +strong table/);
});
