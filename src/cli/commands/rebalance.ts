import { Argument, type Command } from "commander";
import type { Database } from "../../client/database.js";
import type { Operator } from "../../client/operator.js";
import { connected, withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, NO_WAIT, wholeNumber } from "../flags.js";
import { type FollowFlags, follow } from "../following.js";
import { suggestion } from "../invocation.js";
import { HOLDS, settingsLine, showPlan } from "../move-displays.js";
import { print, printJson } from "../terminal.js";

export function addRebalanceCommands(program: Command): void {
  const rebalance = program
    .commandsGroup("Operate:")
    .command("rebalance")
    .description("see and steer the moves of data");
  const command = (usage: string, description: string): Command => clusterCommand(rebalance, usage, description);

  command("plan", "show what would move, with its benefit and cost").action(plan);
  command("apply", "begin the planned moves")
    .option("--epoch <epoch>", "refuse if the cluster has changed since this plan", wholeNumber(0, 2 ** 32))
    .addOption(NO_WAIT)
    .action(connected(apply));
  command("status", "show the moves under way, or the result of the last")
    .option("--wait", "follow them to the end")
    .action(connected(status));
  command("pause", "stop copying, and keep what has been copied").action((flags) => steer(flags, (it) => it.pause()));
  command("resume", "carry on after pause or cancel").action((flags) => steer(flags, (it) => it.resume()));
  command("cancel", "call off the moves that have not cut over, and any leave").action((flags) =>
    steer(flags, (it) => it.cancel()),
  );
  command("limit <rate>", "limit each peer's copying, such as 20MiB/s, or none").action((rate, flags) =>
    steer(flags, (it) => it.limit(rate)),
  );
  command("mode", "choose whether moves begin by themselves or wait for apply")
    .addArgument(new Argument("<mode>").choices(["auto", "manual"]))
    .action((mode, flags) => steer(flags, (it) => it.mode(mode)));
}

async function plan(flags: ClusterFlags): Promise<void> {
  const planned = await withCluster(flags, (db) => db.cluster.plan());
  if (flags.json) return printJson(planned);
  showPlan(planned);
  const { due, waitsFor, epoch } = planned;
  if (!due) return;
  if (waitsFor === "manual") print("", `To begin: ${suggestion(`rebalance apply --epoch ${epoch}`, flags.peer)}`);
  else print("", waitsFor ? HOLDS[waitsFor] : "These moves begin by themselves.");
}

async function apply(db: Database, flags: FollowFlags & { epoch?: number }): Promise<void> {
  const planned = await db.cluster.plan();
  await db.cluster.apply(flags.epoch ?? planned.epoch);
  if (!flags.json && flags.epoch === undefined) showPlan(planned);
  await follow(db, flags);
}

async function status(db: Database, flags: FollowFlags): Promise<void> {
  const progress = await follow(db, flags);
  if (!flags.json) print(settingsLine(progress));
}

async function steer(flags: ClusterFlags, order: (operator: Operator) => Promise<void>): Promise<void> {
  const progress = await withCluster(flags, ({ cluster }) => order(cluster).then(() => cluster.progress()));
  if (flags.json) printJson(progress);
  else print(settingsLine(progress));
}
