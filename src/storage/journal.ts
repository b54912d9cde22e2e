import type { Clock, Timer } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { RecordBytes, StoredItem } from "../model/record.js";
import type { Position } from "../ring/position.js";
import type { Lookup } from "./entry.js";
import type { Changes } from "./frame.js";
import type { JournalFile } from "./journal-file.js";
import { weightOf } from "./memtable.js";
import { OpenFrame } from "./open-frame.js";

const RETRY_MS = 500;
/** A smaller write could fit in the last block of a file on a full disk. */
const MIN_PROBE_BYTES = 4096;
/** Zeros ahead are for frames of which they hold this many. For larger ones, they would only double the bytes. */
const FRAMES_PER_ZEROS = 16;

export interface Waiter {
  durable(): void;
  lost(error: RingletError): void;
}

/** Gathers something over one frame, and adds it to that frame as it leaves. */
export interface Trailer extends Waiter {
  /** Their positions must never have been written before. */
  items(): readonly StoredItem[];
}

export function diskFailure(cause: string, code: "unavailable" | "outcome-unknown" = "unavailable"): RingletError {
  return new RingletError(code, `This peer cannot write to its disk (${cause}): free some space or mend the disk`);
}

export function closedError(): RingletError {
  return new RingletError("unavailable", "This peer has stopped");
}

/** The writes that share one sync. */
class Batch {
  readonly waiters: Waiter[] = [];
  readonly trailers: Trailer[] = [];

  constructor(readonly frame: OpenFrame) {}

  get weight(): number {
    return weightOf(this.frame);
  }
}

interface JournalOptions {
  readonly files: JournalFile;
  readonly clock: Clock;
  readonly log: Log;
  readonly file: number;
  readonly offset: number;
  readonly zerosAhead: number;
  /** Runs before any waiter hears of the frame. */
  onSynced(file: number, end: number, frame: Changes): void;
}

/** Group commit: one batch is on its way to the disk while the next fills. */
export class Journal {
  losses = 0;
  failure: string | undefined = undefined;
  file: number;
  private offset: number;
  /** Of the file, with the zeros after `offset`. */
  private size: number;
  private filling: Batch | undefined = undefined;
  private writing: Batch | undefined = undefined;
  private lastFrameBytes = 0;
  /** A frame lives until its sync, long enough that with fresh memory for each, large values set off full garbage collections. */
  private spares: OpenFrame[] = [];
  /** A nearly full disk may have room for frames but not for the zeros ahead, so after one failure the file gets none. */
  private hasFileFailed = false;
  private isRotationDue = false;
  private isClosing = false;
  private repairing: Promise<void> | undefined = undefined;
  private retry: Timer | undefined = undefined;

  constructor(private readonly options: JournalOptions) {
    this.file = options.file;
    this.offset = this.size = options.offset;
  }

  get weight(): number {
    return (this.filling?.weight ?? 0) + (this.writing?.weight ?? 0);
  }

  /** `null` for a drop, `undefined` if no write to this key is waiting. */
  unsynced(position: Position): Lookup {
    const record = this.filling?.frame.get(position);
    return record === undefined ? this.writing?.frame.get(position) : record;
  }

  append(position: Position, held: RecordBytes | undefined, record: RecordBytes | undefined): void {
    this.batch().frame.add(position, held, record);
  }

  endFrameWith(trailer: Trailer): void {
    const { trailers, waiters } = this.batch();
    trailers.push(trailer);
    waiters.push(trailer);
  }

  /** The batches that are not synced yet, oldest first. */
  get pending(): Changes[] {
    return [this.writing, this.filling].flatMap((batch) => batch?.frame ?? []);
  }

  whenDurable(waiter: Waiter): void {
    const batch = this.filling ?? this.writing;
    if (this.isClosing) waiter.lost(closedError());
    else if (batch) batch.waiters.push(waiter);
    else if (this.failure) waiter.lost(diskFailure(this.failure, "outcome-unknown"));
    else waiter.durable();
  }

  /** The next frame, empty if need be, starts a new file. */
  rotate(): void {
    if (this.failure || this.isClosing) return;
    this.isRotationDue = true;
    this.batch();
  }

  /** Has a frame written, empty if need be. */
  advance(): void {
    if (!this.failure && !this.isClosing) this.batch();
  }

  /** Needs no clock, which may have been stopped already. */
  async close(): Promise<void> {
    this.isClosing = true;
    this.retry?.cancel();
    this.write();
    const last = this.filling ?? this.writing;
    if (last) await new Promise((resolve) => last.waiters.push({ durable: () => resolve(undefined), lost: resolve }));
    await this.repairing;
    // If the zeros stay, the next start cuts them off.
    if (!this.failure && this.hasZerosAhead) await this.erase().catch(() => {});
  }

  private get hasZerosAhead(): boolean {
    return this.size > this.offset;
  }

  private batch(): Batch {
    if (!this.filling) {
      this.filling = new Batch(this.spares.pop()?.clear() ?? new OpenFrame());
      if (!this.writing) this.options.clock.soon(this.write);
    }
    return this.filling;
  }

  private readonly write = (): void => {
    const batch = this.filling;
    if (!batch || this.writing) return;
    for (const trailer of batch.trailers) {
      for (const { position, record } of trailer.items()) this.append(position, undefined, record);
    }
    this.writing = batch;
    this.filling = undefined;
    // Once a later file exists, zeros in this one count as damage.
    if (this.isRotationDue && this.hasZerosAhead) {
      this.erase().then(
        () => this.send(batch),
        (error: unknown) => this.fail(batch, error),
      );
    } else this.send(batch);
  };

  private send(batch: Batch): void {
    if (this.isRotationDue) {
      this.isRotationDue = false;
      this.file++;
      this.offset = this.size = 0;
      this.hasFileFailed = false;
    }
    const { files, zerosAhead } = this.options;
    const { frame } = batch;
    const isSmall = frame.length * FRAMES_PER_ZEROS <= zerosAhead;
    const bringsZeros = isSmall && this.offset + frame.length > this.size && !this.isClosing && !this.hasFileFailed;
    const bytes = frame.seal(this.file, this.offset, bringsZeros ? zerosAhead : 0);
    this.lastFrameBytes = frame.length;
    this.size = Math.max(this.size, this.offset + bytes.length);
    files.write(this.file, this.offset, bytes, (error) => {
      if (error) this.fail(batch, error);
      else this.acknowledge(batch);
    });
  }

  private fail(batch: Batch, error: unknown): void {
    this.repairing = this.rollBack(batch, messageOf(error));
  }

  private acknowledge({ frame, waiters }: Batch): void {
    this.offset += frame.length;
    this.writing = undefined;
    this.options.onSynced(this.file, this.offset, frame);
    // A store that comes to rest rotates its journal with an empty frame, and so gives the memory up.
    if (frame.changes.length > 0) this.spares.push(frame);
    else this.spares = [];
    if (this.isClosing) this.write();
    else if (this.filling) this.options.clock.soon(this.write);
    for (const waiter of waiters) waiter.durable();
  }

  private async rollBack(failed: Batch, cause: string): Promise<void> {
    this.options.log.error({ error: cause }, "Cannot write the journal; refusing writes until the disk works again");
    // The next batch was merged on top of the failed one, so it goes too.
    const waiters = [...failed.waiters, ...(this.filling?.waiters ?? [])];
    this.writing = this.filling = undefined;
    this.failure = cause;
    this.hasFileFailed = true;
    this.losses++;
    // While the failed frame may be in the file, a restart could bring it back.
    const isErased = await this.erase().then(
      () => true,
      () => false,
    );
    this.probeLater();
    const error = diskFailure(cause, isErased ? "unavailable" : "outcome-unknown");
    for (const waiter of waiters) waiter.lost(error);
  }

  /** Cuts off all after the last synced frame. */
  private async erase(): Promise<void> {
    await this.options.files.truncate(this.file, this.offset);
    this.size = this.offset;
  }

  private probeLater(): void {
    if (this.isClosing) return;
    this.retry = this.options.clock.after(RETRY_MS, () => {
      this.repairing = this.probe();
    });
  }

  /** Tries a write as large as the failed one. It is all zeros, which a restart would trim. */
  private async probe(): Promise<void> {
    const zeros = Buffer.alloc(Math.max(MIN_PROBE_BYTES, this.lastFrameBytes));
    try {
      await this.erase();
      const error = await new Promise((resolve) => this.options.files.write(this.file, this.offset, zeros, resolve));
      await this.erase();
      if (error) throw error;
    } catch (error) {
      this.failure = messageOf(error);
      this.probeLater();
      return;
    }
    if (this.isClosing) return;
    this.failure = undefined;
    this.options.log.info({}, "The journal can be written again");
    // An empty frame takes up whatever the failure cut short, such as a rotation.
    this.batch();
  }
}
