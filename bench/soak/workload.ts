// A live set that stays the same size while its keys and values keep changing. Every read is checked.
import type { Database, Table } from "../../dist/client/index.js";
import { randomBelow } from "../../src/base/random.js";
import { forEachIndex } from "../../src/tools/bench/closed-loop.js";
import { keyOf, textOf } from "../kept-cluster.js";

const TEXT_BYTES = 1000;
const TTL = "10s";
const LOADERS = 64;

interface Value {
  readonly serial: number;
  readonly tag: string;
  readonly text: string;
}

/** A place for one live item. */
interface Slot {
  key: string;
  /** Of the last write, unless that failed and so may or may not have happened. */
  serial: number | undefined;
  isBusy: boolean;
}

export class Workload {
  /** Answers that contradict an acknowledged write. */
  readonly wrongReads: string[] = [];
  private serials = 0;
  private readonly slots = new Map<Table<Value>, Slot[]>();

  private constructor(private readonly db: Database) {}

  static async load(db: Database): Promise<Workload> {
    const workload = new Workload(db);
    const indexed = await db.createTable<Value>("indexed");
    await indexed.createIndex("tag", { global: "hashed" });
    await workload.fill(db.table("default"), 3000);
    await workload.fill(await db.createTable("strong", { strong: true }), 1000);
    await workload.fill(indexed, 1000);
    return workload;
  }

  /** A tenth are puts that expire. The rest go to the three tables alike: gets, overwrites and changes of key. */
  async request(): Promise<void> {
    const draw = Math.random();
    if (draw < 0.1) return void (await this.db.put(this.newKey(), this.newValue(), { ttl: TTL }));
    const [table, slots] = [...this.slots][randomBelow(Math.random, this.slots.size)] as [Table<Value>, Slot[]];
    let slot: Slot;
    do slot = slots[randomBelow(Math.random, slots.length)] as Slot;
    while (slot.isBusy);
    slot.isBusy = true;
    try {
      if (draw < 0.4) await this.read(table, slot);
      else if (draw < 0.8) await this.write(table, slot);
      else await this.changeKey(table, slot);
    } finally {
      slot.isBusy = false;
    }
  }

  /** With no request under way: every live item is as last written, and nothing that was deleted has come back. */
  async checkAll(): Promise<void> {
    for (const [table, slots] of this.slots) {
      await forEachIndex(slots.length, { callers: LOADERS }, (at) => this.read(table, slots[at] as Slot));
      const live = new Set(slots.map(({ key }) => key));
      for await (const { key, expiresAt } of table.scan()) {
        if (!expiresAt && !live.has(key)) this.wrongReads.push(`${table.name} has the deleted key ${key}`);
      }
    }
    const indexed = this.db.table<Value>("indexed");
    const slots = [...this.slots].find(([{ name }]) => name === indexed.name)?.[1] ?? [];
    for (const { key, serial } of slots.filter((slot) => slot.serial !== undefined)) {
      const found = await indexed.find({ tag: `t${serial}` }).toArray();
      if (found.length !== 1 || found[0]?.key !== key) this.wrongReads.push(`The index does not lead to ${key}`);
    }
  }

  private fill(table: Table<Value>, count: number): Promise<void> {
    const slots = Array.from({ length: count }, (): Slot => ({ key: this.newKey(), serial: undefined, isBusy: false }));
    this.slots.set(table, slots);
    return forEachIndex(count, { callers: LOADERS }, (at) => this.write(table, slots[at] as Slot));
  }

  private async read(table: Table<Value>, { key, serial }: Slot): Promise<void> {
    const value = (await table.get(key))?.value;
    if (serial === undefined || (value?.serial === serial && value.text === textOf(keyOf(serial), TEXT_BYTES))) return;
    this.wrongReads.push(`${key} in ${table.name} had write ${value?.serial}, and not ${serial}`);
  }

  private async write(table: Table<Value>, slot: Slot): Promise<void> {
    const value = this.newValue();
    slot.serial = undefined;
    await table.put(slot.key, value);
    slot.serial = value.serial;
  }

  private async changeKey(table: Table<Value>, slot: Slot): Promise<void> {
    slot.serial = undefined;
    await table.delete(slot.key);
    slot.key = this.newKey();
    await this.write(table, slot);
  }

  private newKey(): string {
    return keyOf(this.serials++);
  }

  /** The tag is new too, so each write to the indexed table moves its entry. */
  private newValue(): Value {
    const serial = this.serials++;
    return { serial, tag: `t${serial}`, text: textOf(keyOf(serial), TEXT_BYTES) };
  }
}
