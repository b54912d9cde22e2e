import { Writer } from "../../base/bytes.js";
import { hasCode, invalid } from "../../base/errors.js";
import type { Command } from "../../model/command.js";
import { writeCondition } from "../../model/condition-format.js";
import type { Content } from "../../model/content.js";
import { Value } from "../../model/evaluate.js";
import { evaluateAll, pendingVersion } from "../../model/evaluate-all.js";
import type { StrongReading } from "../../protocol/strong-items.js";
import { type Look, lookCall } from "../../protocol/transactions.js";
import type { Table } from "../../ring/cluster-map.js";
import { type Key, positionIn } from "../../ring/keys.js";
import type { Eventually } from "../format.js";
import { needsStrongTable } from "../options.js";
import { findTable, isDropped } from "../session/find-table.js";
import type { Reading } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import { type CommandIntent, commandFor, versionToken } from "../session/strong-operations.js";
import { Draft, type Entry } from "./draft.js";
import { failureIn, TransactionError } from "./failures.js";
import type { Holds } from "./holds.js";
import { ask, LOST } from "./requests.js";

/** One run of a transaction's function: its reads, which go to the cluster, and its writes, which wait in the draft. */
export class Run {
  readonly draft = new Draft();
  /** Why the run cannot commit, even if the function goes on. `LOST` has it run again. */
  failure: unknown;
  private isOver = false;
  /** The latest call that had to wait for a table or a schema. Later calls wait behind it, and so keep their order. */
  private turn: Promise<unknown> | undefined = undefined;
  private readsUnderWay = 0;
  private checks: Promise<void>[] | undefined = undefined;

  /** With `holds`, each read takes an intent. */
  constructor(
    readonly session: Session,
    readonly holds: Holds | undefined,
  ) {}

  async read(name: string, key: Key): Promise<Reading> {
    const { entry, reading } = await this.inOrder(name, undefined, (table) => {
      const entry = this.draft.entry(table, key, positionIn(table, key));
      return { entry, reading: this.readEntry(entry) };
    });
    const { version, content } = await reading;
    const token = versionToken(this.session, version, entry.position);
    return { contents: content.kind === "tombstone" ? [] : [content], version: token, basis: "quorum" };
  }

  /** Throws at once if it can. Gives the item's entry, whose `answers` are there once the transaction has committed. */
  write(name: string, key: Key, intent: Eventually<CommandIntent>): Eventually<Entry> {
    const written = this.inOrder(name, intent, (table, ready) => {
      const position = positionIn(table, key);
      const command = commandFor(this.session, position, ready);
      const entry = this.draft.entry(table, key, position);
      this.draft.add(entry, command, sizeOf(command, ready));
      return entry;
    });
    // Nobody awaits a write, so a late refusal must stop the commit.
    if (written instanceof Promise) written.catch((error: unknown) => this.fail(error));
    return written;
  }

  /** Fails the run unless `check` accepts the item as the writes so far leave it. A failed write is the owner's to report. */
  require(name: string, key: Key, check: (content: Content) => unknown): void {
    const checked = this.read(name, key).then(({ contents }) => contents[0] && check(contents[0]));
    this.checks ??= [];
    this.checks.push(
      checked.then(
        () => {},
        (error: unknown) => (error instanceof TransactionError ? undefined : this.fail(error)),
      ),
    );
  }

  /** The item with the writes made to it so far. Every read of one item starts from the same value. */
  readEntry(entry: Entry): Promise<StrongReading> {
    entry.reading ??= this.fetch(entry);
    if (entry.commands.length === 0) return entry.reading;
    const commands = [...entry.commands];
    return entry.reading.then(({ version, content }) => {
      const { results, value } = evaluateAll(
        commands,
        { version, value: new Value(content) },
        this.session.clock.now(),
      );
      const failure = failureIn(this.session, entry, results);
      if (failure) throw new TransactionError([failure]);
      return value ? { version: pendingVersion(version, value), content: value.content } : { version, content };
    });
  }

  /** Refuses further calls, and waits for those that the function has left under way. */
  async end(): Promise<void> {
    this.isOver = true;
    if (this.turn) await this.turn;
    if (this.checks) await Promise.all(this.checks);
    if (this.readsUnderWay === 0) return;
    await Promise.allSettled(Array.from(this.draft.entries.values(), ({ reading }) => reading));
  }

  private async fetch(entry: Entry): Promise<Look> {
    const { session, holds } = this;
    this.readsUnderWay++;
    try {
      entry.seen = holds
        ? { ...((await holds.prepare(entry, true)).item as StrongReading), counter: 0 }
        : await ask(session, lookCall, { position: entry.position, hops: 0, withValue: true });
      return entry.seen;
    } catch (error) {
      // The function may catch this and go on, with nothing to check what it then assumes of the item.
      this.fail(error);
      throw error;
    } finally {
      this.readsUnderWay--;
    }
  }

  private fail(error: unknown): void {
    if (this.failure === undefined || error === LOST) this.failure = error;
  }

  private inOrder<Given, Result>(
    name: string,
    given: Eventually<Given>,
    use: (table: Table, given: Given) => Result,
  ): Eventually<Result> {
    if (this.isOver) throw invalid("This transaction has ended: use tx only inside its function, and await its reads");
    const known = this.session.map.tables.find((table) => table.name === name && table.indexOf === undefined);
    if (known?.options.strong && !this.turn && !(given instanceof Promise)) {
      try {
        return use(known, given);
      } catch (error) {
        // The refusal says that nothing was written, and the function may catch it and go on.
        if (hasCode(error, "too-large")) this.fail(error);
        throw error;
      }
    }
    // The wait for earlier calls must not leave a rejection unhandled.
    if (given instanceof Promise) given.catch(() => {});
    const result = Promise.resolve(this.turn).then(async () => use(await this.strongTable(name), await given));
    const turn = result.catch((error: unknown) => this.fail(error));
    this.turn = turn;
    return result;
  }

  private async strongTable(name: string): Promise<Table> {
    const table = await findTable(this.session, name);
    if (table.options.strong) return table;
    if (await isDropped(this.session, table)) return this.strongTable(name);
    throw needsStrongTable(table, "A transaction");
  }
}

function sizeOf({ change, condition }: Command, { bytes = 0 }: CommandIntent): number {
  const writer = condition && new Writer();
  if (condition && writer) writeCondition(writer, condition);
  return (change.kind === "put" ? change.content.bytes.length : bytes) + (writer?.length ?? 0);
}
