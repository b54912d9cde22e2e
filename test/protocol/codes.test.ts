import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FAILURE, goAwayCall, REPLY } from "../../src/transport/frames.js";

const folder = new URL("../../src/protocol/", import.meta.url);
const modules = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder).href)));
const calls = [...new Set(modules.flatMap(Object.values))].filter((value) => value?.request && value.reply);

test("no two calls share a code, and none has a code that a link keeps for itself", () => {
  const codes = [REPLY, FAILURE, goAwayCall.code, ...calls.map(({ code }) => code)];
  expect(codes.filter((code, at) => codes.indexOf(code) !== at)).toEqual([]);
});

test("every call that a peer of release 0.1.0 answers keeps its code", () => {
  const released = JSON.parse(readFileSync(new URL("../releases/0.1.0/calls.json", import.meta.url), "utf8"));
  expect(Object.fromEntries(calls.map(({ code, name }) => [code, name]))).toMatchObject(released);
});
