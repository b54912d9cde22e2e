import { resolve } from "node:path";
import { systemClock } from "../base/clock.js";
import { type Verification, verificationOf } from "../protocol/damage.js";
import { inspect } from "../storage/inspection.js";
import { openStoppedDirectory } from "../storage/stopped-directory.js";
import { findingsOf } from "./findings.js";
import { savedMap } from "./saved-state.js";

/** Checks every file of a stopped peer, and changes none. */
export async function verifyDirectory(
  path: string,
  onProgress?: (progress: Pick<Verification, "bytes" | "totalBytes">) => void,
): Promise<Verification> {
  const peer = resolve(path);
  const { files, findings } = await openStoppedDirectory(peer);
  try {
    const found = await inspect(files, systemClock, (bytes, totalBytes) => onProgress?.({ bytes, totalBytes }));
    const { bytes } = found;
    const damage = findingsOf(found, savedMap.read(found), Infinity);
    const all = { files: [...findings, ...damage.files], fileCount: findings.length + damage.fileCount };
    return verificationOf([{ peer, done: true, bytes, totalBytes: bytes, ...damage, ...all }]);
  } finally {
    await files.close();
  }
}
