// How long `ringlet up --peers 5` takes to be ready, and a whole `ringlet get` beside a bare start of Node.
import { BIN, Sandbox } from "../test/e2e/harness.js";
import { median, showTargets, timed } from "./targets.js";

const UP_RUNS = 5;
const GET_RUNS = 21;

const fresh: number[] = [];
const resumed: number[] = [];
const bare: number[] = [];
const gets: number[] = [];

for (let round = 0; round < UP_RUNS; round++) {
  const box = await Sandbox.open();
  try {
    for (const times of [fresh, resumed]) {
      const startedAt = performance.now();
      const { run } = await box.up("--peers", "5");
      times.push(performance.now() - startedAt);
      if (round === 0 && times === resumed) await timeGets(box);
      await run.kill("SIGTERM");
    }
  } finally {
    await box.close();
  }
}

async function timeGets(box: Sandbox): Promise<void> {
  const node = async (...args: string[]): Promise<void> => {
    const { code, stderr } = await box.spawn(process.execPath, args).done;
    if (code !== 0) throw new Error(stderr);
  };
  await node(BIN, "put", "greeting", "hello");
  for (let i = 0; i < GET_RUNS; i++) {
    bare.push(await timed(() => node("-e", "0")));
    gets.push(await timed(() => node(BIN, "get", "greeting")));
  }
}

showTargets([
  { name: "up --peers 5, new", times: fresh, limitMs: 4000, judgedBy: "worst" },
  { name: "up --peers 5, resumed", times: resumed, limitMs: 4000, judgedBy: "worst" },
  { name: "node -e 0", times: bare },
  { name: "ringlet get", times: gets, limitMs: 3 * median(bare), judgedBy: "median" },
]);
