// How long `ringlet up --peers 5` takes to be ready, and a whole `ringlet get` beside a bare start of Node.
import { BIN, Sandbox } from "../test/e2e/harness.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, verdict } from "./markdown.js";
import { median, timed } from "./targets.js";

const UP_RUNS = 5;
const UP_LIMIT_MS = 4000;
const GET_RUNS = 21;
const GET_LIMIT_RATIO = 4;
/** With this set, every start of Node reads its certificates, which would flatter the ratio. */
const PLAIN = { env: { NODE_EXTRA_CA_CERTS: undefined } };

const fresh: number[] = [];
const resumed: number[] = [];
const bare: number[] = [];
const gets: number[] = [];

for (let round = 0; round < UP_RUNS; round++) {
  const box = await Sandbox.open();
  try {
    for (const times of [fresh, resumed]) {
      const up = box.launch(["up", "--port", box.port(0), "--peers", "5"], PLAIN);
      times.push(await timed(() => up.prints("Ctrl-C")));
      if (round === 0 && times === resumed) await timeGets(box);
      await up.kill("SIGTERM");
    }
  } finally {
    await box.close();
  }
}

async function timeGets(box: Sandbox): Promise<void> {
  const node = async (args: string[], expected = ""): Promise<void> => {
    const { code, stdout, stderr } = await box.spawn(process.execPath, args, PLAIN).done;
    if (code !== 0 || stdout !== expected) throw new Error(`It printed "${stdout}" and exited with ${code}. ${stderr}`);
  };
  await node([BIN, "put", "greeting", "hello"]);
  for (let i = 0; i < GET_RUNS; i++) {
    bare.push(await timed(() => node(["-e", "0"])));
    gets.push(await timed(() => node([BIN, "get", "greeting"], "hello")));
  }
}

const row = (name: string, times: number[], target = ""): (string | number)[] => [
  name,
  times.length,
  ...medianAndSpread(times),
  target,
];
const upRow = (name: string, times: number[]): (string | number)[] =>
  row(
    `\`ringlet up --peers 5\`, ${name}`,
    times,
    verdict(`Worst within ${figure(UP_LIMIT_MS)}`, Math.max(...times) <= UP_LIMIT_MS),
  );
const ratio = median(gets) / median(bare);
printMarkdownTable(
  ["Command", "Runs", "Median ms", "Spread", "Target"],
  [
    upRow("new", fresh),
    upRow("resumed", resumed),
    row("`node -e 0`", bare),
    row("`ringlet get`", gets, verdict(`${figure(ratio, 2)}×, within ${GET_LIMIT_RATIO}×`, ratio <= GET_LIMIT_RATIO)),
  ],
);
printParagraph("NODE_EXTRA_CA_CERTS was unset.");
