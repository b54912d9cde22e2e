import { Buffer } from "node:buffer";
import { messageOf } from "../base/errors.js";
import { Serial } from "../base/serial.js";
import type { Catalog } from "./catalog.js";
import { diskFailure } from "./journal.js";
import { readMirrored, writeMirrored } from "./mirrored-file.js";

const SUFFIX = ".state";

export function stateFileOf(name: string): string {
  return encodeURIComponent(name) + SUFFIX;
}

/** The states of which a directory has some copy. */
export function statesAmong(names: readonly string[]): string[] {
  return names.flatMap((name) => /^((?:[\w-]|%2F)+)\.state(?:\.copy)?$/.exec(name)?.[1]?.replaceAll("%2F", "/") ?? []);
}

/** Small named values, such as a peer's identity, map and votes, each in a mirrored file. */
export class States {
  readonly values = new Map<string, Buffer>();
  private readonly serial = new Serial();

  constructor(private readonly catalog: Catalog) {}

  /** Atomic, and in call order. After an error, a restart may find either value. */
  write(name: string, bytes: Buffer): Promise<void> {
    const copy = Buffer.from(bytes);
    return this.serial
      .run(async () => {
        await writeMirrored(this.catalog.files, stateFileOf(name), copy);
        if (!this.values.has(name)) {
          this.catalog.states.add(name);
          await this.catalog.save();
        }
        this.values.set(name, copy);
      })
      .catch((error: unknown) => Promise.reject(diskFailure(messageOf(error))));
  }

  /** Writes a state again unless both its copies are as they should be. `report` hears of the unsound ones. */
  mend(name: string, report: (copy: string) => void): Promise<void> {
    return this.serial.run(async () => {
      const { files } = this.catalog;
      const { unsound, agree } = await readMirrored(files, stateFileOf(name));
      for (const copy of unsound) report(copy);
      if (!agree) await writeMirrored(files, stateFileOf(name), this.values.get(name) as Buffer);
    });
  }

  /** Resolves once all earlier writes have ended. */
  drain(): Promise<unknown> {
    return this.serial.drained;
  }
}
