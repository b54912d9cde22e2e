import { expect, test } from "vitest";
import { Audit } from "../../../src/server/access/audit.js";
import { recordingLog } from "./tokens.js";

function audited() {
  const due = [];
  const { lines, log } = recordingLog();
  const endMinute = () => due.splice(0).map((action) => action());
  return { lines, endMinute, audit: new Audit({ after: (_, action) => due.push(action) }, log) };
}
const named = (name) => ({ name, label: `token "${name}"` });

test("a flood is counted and not written, and crowds out neither another token nor an order", () => {
  const { lines, endMinute, audit } = audited();
  for (let n = 0; n < 1000; n++) audit.refused(named("noisy"), "put", `no ${n}`);
  audit.refused(named("quiet"), "get", "no");
  audit.ordered(named("noisy"), "cancel", null);
  endMinute();
  audit.refused(named("noisy"), "put", "later");
  expect(audit.refusals).toBe(1002);
  expect(lines.slice(9)).toEqual([
    'warn Refused put to the token "noisy": no 9',
    'warn Refused get to the token "quiet": no',
    'info Order from the token "noisy": cancel',
    'warn 990 more refusals of the token "noisy" in that minute were not logged',
    'warn Refused put to the token "noisy": later',
  ]);
});

test("polling is one order, and a caller's text stays on its line", () => {
  const { lines, audit } = audited();
  for (const id of ["a", "a", "a", "b"]) audit.ordered(named("ops"), "repair", { id });
  audit.refused(undefined, "get", `x\n\u001b[2J${"y".repeat(1000)}`);
  expect(lines).toHaveLength(3);
  expect(lines[2]).toMatch(/: x\?\?\[2Jy{294}$/);
});
