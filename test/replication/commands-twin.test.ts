// Random commands against a naive twin that shares no code with the evaluator, while peers crash, join and split ranges.
import { expect, test } from "vitest";
import { KEEP, REMOVE } from "../../src/client/index.js";
import { simulate } from "../sim/cluster.js";

const HOUR = 3_600_000;
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const refuse = (code) => {
  throw { code };
};

const TESTS = {
  eq: (found, operand) => found.includes(operand),
  ne: (found, operand) => !found.includes(operand),
  in: (found, operand) => found.some((value) => operand.includes(value)),
  gte: (found, operand) => found.some((value) => typeof value === "number" && value >= operand),
  prefix: (found, operand) => found.some((value) => typeof value === "string" && value.startsWith(operand)),
};

function meets(value, where = {}) {
  return Object.entries(where).every(([path, test]) => {
    const found = path.split(".").reduce((parent, name) => (isObject(parent) ? parent[name] : undefined), value);
    const [[operator, operand]] = Object.entries(test);
    return operator === "exists" ? (found !== undefined) === operand : TESTS[operator]([found].flat(), operand);
  });
}

function edited(value, kind, path, operand) {
  const [name, inner] = path.split(".");
  if (!isObject(value)) refuse("invalid");
  const old = value[name];
  if (inner && kind === "remove" && (old === undefined || old === null)) return value;
  if (inner) return { ...value, [name]: edited(old === undefined ? {} : old, kind, inner, operand) };
  if (kind === "remove") return Object.fromEntries(Object.entries(value).filter(([other]) => other !== name));
  if (kind === "set" || old === undefined) return { ...value, [name]: operand };
  if (kind === "add") return { ...value, [name]: typeof old === "number" ? old + operand : refuse("invalid") };
  return { ...value, [name]: Array.isArray(old) ? [...old, ...operand] : refuse("invalid") };
}

/** One key. `hours` is the ttl that it was last given, each of which outlasts the run. */
class Twin {
  value: unknown;
  hours: number | undefined;

  private store(value, { ttl, initialTtl }, keeps = true) {
    const given = ttl ?? (this.value === undefined ? initialTtl : undefined);
    this.hours = value === undefined ? undefined : given ? Number.parseInt(given, 10) : keeps ? this.hours : undefined;
    this.value = value;
    return value;
  }

  put(value, options) {
    if (!meets(this.value, options.if)) refuse("condition-failed");
    this.store(value, options, false);
  }

  delete(options) {
    const existed = this.value !== undefined;
    this.put(undefined, options);
    return existed;
  }

  patch(patch, options) {
    if (this.value === undefined && !options.upsert) refuse("not-found");
    if (!meets(this.value, options.if)) refuse("condition-failed");
    let value = this.value ?? {};
    for (const [kind, operands] of Object.entries(patch)) {
      const edits = kind === "remove" ? operands.map((path) => [path]) : Object.entries(operands);
      for (const [path, operand] of edits) value = edited(value, kind, path, operand);
    }
    return this.store(value, options);
  }

  increment(by, options) {
    const sum = typeof (this.value ?? 0) === "number" ? (this.value ?? 0) + by : refuse("invalid");
    return sum < options.min || sum > options.max ? refuse("condition-failed") : this.store(sum, options);
  }

  touch(options) {
    if (this.value !== undefined) this.put(this.value, options);
    return this.value !== undefined;
  }

  update(change) {
    const next = change(this.value);
    return next === KEEP ? this.value : this.store(next === REMOVE ? undefined : next, {});
  }
}

function randomCall(random) {
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const scalar = () => pick(0, 1, 2, "ab", "b", true, null);
  const path = (name) => pick(name, name, `${name}.x`);
  const test = () =>
    pick(
      { eq: scalar() },
      { ne: scalar() },
      { in: [scalar(), 1] },
      { gte: 1 },
      { prefix: "a" },
      { exists: pick(true, false) },
    );
  const guard = pick({}, { if: { [path(pick("a", "b"))]: test() } });
  const ttl = pick({}, { ttl: pick("1h", "2h") });
  const edit = (name) =>
    pick(
      { set: { [path(name)]: scalar() } },
      { add: { [path(name)]: pick(1, -1) } },
      { append: { [path(name)]: [scalar()] } },
      { remove: [path(name)] },
    );
  const patch = () => [
    "patch",
    { ...edit("a"), ...edit("b") },
    { ...guard, ...pick(ttl, { upsert: true, initialTtl: "3h" }) },
  ];
  const verdict = pick(KEEP, REMOVE, { a: 1 });
  return pick(
    ...[patch(), patch(), patch(), patch()],
    ["put", pick({ a: scalar() }, { b: { x: 1 } }, 1), { ...guard, ...ttl }],
    ["delete", guard],
    ["increment", pick(1, -1), { min: 0, max: 2, ...pick(ttl, { initialTtl: "3h" }) }],
    ["touch", { ...guard, ttl: "4h" }],
    ["update", () => verdict],
  );
}

const SHOWN = {
  put: () => undefined,
  delete: ({ existed }) => existed,
  patch: ({ value }) => value,
  update: (item) => item?.value,
};

test.each([1, 2])("commands do what the twin does, under crashes, splits and moves (seed %i)", async (seed) => {
  const sim = await simulate({ seed, peers: ["a", "b", "c"] });
  const admin = await sim.client("admin");
  await admin.createTable("t", { strong: true, ordered: true });
  const table = (await sim.run(sim.connect("app", ["a", "b", "c"], { retryFor: "30s", timeout: "30s" }))).table("t");
  const outcomes = new Set<string>();
  let isOver = false;
  const drive = async (key: string) => {
    const twin = new Twin();
    while (!isOver) {
      const [method, ...args] = randomCall(sim.random);
      const settled = (run) =>
        Promise.resolve()
          .then(run)
          .then(
            (value) => ({ json: JSON.stringify(value) }),
            ({ code }) => ({ code }),
          );
      const expected = await settled(() => twin[method](...args));
      const actual = await settled(() => table[method](key, ...args).then(SHOWN[method]));
      const item = await table.get(key);
      const hours = item?.expiresAt && Math.round((item.expiresAt.getTime() - sim.machine("a").process.now()) / HOUR);
      expect([actual, item?.value, hours], `${method} ${JSON.stringify(args)}`).toEqual([
        expected,
        twin.value,
        twin.hours,
      ]);
      outcomes.add(expected.code ?? method);
      await new Promise<void>((resolve) => sim.scheduler.after(100 * sim.random(), resolve));
    }
  };
  const callers = Promise.all(["b", "f", "k", "p", "t", "x"].map(drive));
  callers.catch(() => {});
  for (const [at, name] of ["a", "b", "c"].entries()) {
    await sim.advance(300);
    sim.crash(name);
    await sim.advance(500);
    sim.restart(name);
    await sim.settle();
    await admin.split(["e", "m", "s"][at], "t");
    if (at === 1) await sim.run(sim.add("d").started);
    await sim.settle();
  }
  await sim.run(admin.cluster.leave("b:7100"));
  await sim.settle();
  isOver = true;
  await sim.run(callers);
  expect([...outcomes].sort().join()).toBe(
    "condition-failed,delete,increment,invalid,not-found,patch,put,touch,update",
  );
});
