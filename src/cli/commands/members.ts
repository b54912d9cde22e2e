import type { Command } from "commander";
import { invalid, RingletError } from "../../base/errors.js";
import type { Database } from "../../client/database.js";
import type { DamagedPeer, Recovery } from "../../protocol/rebalance-reports.js";
import { decisionsTableOf } from "../../ring/hidden-tables.js";
import { type ConfirmFlags, confirm } from "../confirmation.js";
import { connected } from "../connection.js";
import { clusterCommand, NO_WAIT, YES } from "../flags.js";
import { type FollowFlags, follow, holdOf } from "../following.js";
import { costToTransactions } from "../recovery-costs.js";
import { counted, note, percent, shortId } from "../terminal.js";

type MemberFlags = FollowFlags & ConfirmFlags;

export function addMemberCommands(program: Command): void {
  program.commandsGroup("Operate:");
  const command = (usage: string, description: string): Command =>
    clusterCommand(program, usage, description).addOption(NO_WAIT).addOption(YES);
  command("leave <peer>", "have a live peer hand over its data and exit").action(connected(leave));
  command("remove <peer>", "give up a dead peer, and copy its data anew").action(connected(remove));
  command("recover", "give up all dead peers, and accept damage that cannot be mended").action(connected(recover));
}

async function leave(db: Database, peer: string, flags: MemberFlags): Promise<void> {
  const member = await db.cluster.leave(peer);
  note(`${named(member)} is handing over its data, and will then exit.`);
  const progress = await follow(db, flags);
  if (!flags.wait) return;
  // A script takes success to mean that it may destroy the machine.
  if (progress.peers.some(({ id }) => id === member.id)) {
    const why = progress.settled ? "The leave was cancelled." : (holdOf(progress) ?? "");
    throw new RingletError("unavailable", `${named(member)} has not left, so keep it running. ${why}`);
  }
  note(`${named(member)} has left. Its directory can be deleted.`);
}

async function remove(db: Database, peer: string, flags: MemberFlags): Promise<void> {
  const member = await db.cluster.member(peer);
  // The cluster would refuse too, but only after the user had been asked to confirm.
  // One that has only just died still counts as alive, but it reports no items.
  if ((await db.status()).members.some(({ id, items }) => id === member.id && items !== undefined)) {
    const way = `"ringlet leave ${member.address}" lets it hand its data over first`;
    throw invalid(`${named(member)} is alive, and only a dead peer can be removed: ${way}`);
  }
  await confirm(
    flags,
    `This gives up ${named(member)} for good: its directory can never be used again.`,
    "Its ranges are copied anew from their other replicas, if there are peers to take them. Any write that only it holds is lost.",
  );
  await db.cluster.remove(member.id);
  await follow(db, flags);
}

async function recover(db: Database, flags: MemberFlags): Promise<void> {
  const preview = await db.cluster.previewRecovery();
  if (preview.lost.length === 0 && !preview.damaged) {
    throw invalid("No member is dead, so there is nothing to recover");
  }
  const { map } = db.origin;
  const strongTables = map.tables.filter(({ options, indexOf }) => options.strong && indexOf === undefined);
  const torn = decisionsTableOf(map)
    ? costToTransactions(
        preview,
        strongTables.map(({ name }) => name),
      )
    : [];
  await confirm(flags, ...consequences(preview), ...torn);
  await db.cluster.recover(preview);
  await follow(db, flags);
}

function consequences(preview: Recovery): string[] {
  const { lost, damaged = [], rebuilds = [] } = preview;
  return [
    ...(lost.length > 0 ? costOfDeaths(preview) : []),
    ...damaged.flatMap(costOfDamage),
    ...rebuilds.map(
      ({ table, field }) =>
        `  The global index on ${field} of table "${table}" is built anew, and cannot be used until it is done.`,
    ),
  ];
}

function costOfDamage(peer: DamagedPeer): string[] {
  const { stateLoss, tables } = peer;
  return [
    `This accepts the damaged data of ${named(peer)} as it is.`,
    ...(stateLoss
      ? [`  It votes again, though it may have forgotten changes to tables or members: ${stateLoss}.`]
      : []),
    ...tables.map(
      ({ table, spans }) =>
        `  In ${counted(spans, "span")} of table "${table}", acknowledged writes may be LOST, and deleted items may return.`,
    ),
  ];
}

function costOfDeaths({ lost, survivors, hasMajority, losses, damaged }: Recovery): string[] {
  const lines = [
    `This gives up ${lost.map(named).join(", ")} for good, and goes on with ${survivors.map(named).join(", ")}.`,
    "Be sure that they are gone: if they are only cut off, they go on as a second cluster.",
  ];
  if (!hasMajority) lines.push("Recent changes to tables or members that only they knew of are lost.");
  for (const { table, gone, doubtful, partial } of losses) {
    const part = ({ share, ranges }: typeof gone): string =>
      `${percent(share)} of table "${table}" (${counted(ranges, "range")})`;
    if (gone.ranges > 0) lines.push(`  ${part(gone)} is LOST: no copy survives.`);
    if (doubtful.ranges > 0) lines.push(`  ${part(doubtful)} may lack acknowledged writes.`);
    if (partial?.ranges) lines.push(`  Of that, ${part(partial)} has only an unfinished copy, and may lack any item.`);
  }
  if (losses.length === 0 && !damaged)
    lines.push("Every range keeps enough replicas to hold all its acknowledged writes.");
  return lines;
}

function named({ id, address }: { id: string; address: string }): string {
  return `${address} (${shortId(id)})`;
}
