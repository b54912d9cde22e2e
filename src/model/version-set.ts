import { type Content, contentLiveUntil } from "./content.js";
import {
  type Context,
  type Dot,
  EMPTY_CONTEXT,
  type Entry,
  entryOf,
  hasSeen,
  includesContext,
  isSameDot,
  joinContexts,
  NO_ENTRIES,
} from "./context.js";
import { compareStamps, NO_STAMP, type Stamp } from "./stamp.js";

/** One write that a record still holds. Several in one record are siblings. */
export interface Version {
  readonly stamp: Stamp;
  /** Absent for an overwrite. */
  readonly dot: Dot | undefined;
  readonly content: Content;
}

/**
 * A quorum table's record: a dotted version vector set with a floor. A write that the context covers, but that is not
 * among the versions, has been replaced.
 */
export interface VersionSet {
  readonly context: Context;
  /** Oldest stamp first. */
  readonly versions: readonly Version[];
}

export const EMPTY_SET: VersionSet = { context: EMPTY_CONTEXT, versions: [] };

/** A put or delete that overwrites: its floor covers every lower stamp. */
export function overwrite(stamp: Stamp, content: Content): VersionSet {
  return {
    context: { floor: stamp, vector: NO_ENTRIES, dots: NO_ENTRIES },
    versions: [{ stamp, dot: undefined, content }],
  };
}

/**
 * Commutative, associative and idempotent. A retry that reached two coordinators has two dots and both stay:
 * collapsing them here would make the result depend on the order of merging.
 */
export function mergeSets(a: VersionSet, b: VersionSet): VersionSet {
  const versions: Version[] = [];
  for (const version of a.versions) {
    const twin = b.versions.find((other) => isSameWrite(other, version));
    if (twin) versions.push(preferred(version, twin));
    else if (!hasSeen(b.context, version.stamp, version.dot)) versions.push(version);
  }
  for (const version of b.versions) {
    const isTwin = a.versions.some((other) => isSameWrite(other, version));
    if (!isTwin && !hasSeen(a.context, version.stamp, version.dot)) versions.push(version);
  }
  return { context: joinContexts(a.context, b.context), versions: versions.sort(compareVersions) };
}

/** Whether `next` replaces all of `held`, and so is their merge. Most writes do, and this costs far less than merging. */
export function supersedes(next: VersionSet, held: VersionSet): boolean {
  return (
    includesContext(next.context, held.context) &&
    isAllSeen(held, next.context) &&
    !next.versions.some(({ stamp, dot }) => hasSeen(held.context, stamp, dot))
  );
}

function isAllSeen({ versions }: VersionSet, context: Context): boolean {
  return versions.every(({ stamp, dot }) => hasSeen(context, stamp, dot));
}

export interface AfterWrite {
  readonly set: VersionSet;
  /** The context plus the write's own dot. As a vector entry, the dot would cover siblings that the writer never saw. */
  readonly version: Context;
}

/**
 * Replaces what `after` saw. `held` must have every earlier dot that this actor gave to this key, since the
 * vector entry made here claims them all.
 */
export function writeAfter(held: VersionSet, after: Context, stamp: Stamp, content: Content, fresh: Dot): AfterWrite {
  const retried = held.versions.find((version) => compareStamps(version.stamp, stamp) === 0)?.dot;
  const entry = entryOf(retried ?? fresh, stamp.time);
  // The dots in `after` are recorded as replaced by this very write, so a chain of writes need not carry them on.
  const version = { floor: after.floor, vector: after.vector, dots: [entry] };
  if (retried) return { set: held, version };
  const versions = [{ stamp, dot: fresh, content }];
  // Mostly the writer has read just what is held, which leaves nothing to merge.
  const isNext = includesContext(held.context, after) && isAllSeen(held, after) && !hasSeen(held.context, stamp, fresh);
  const written = isNext
    ? { context: held.context, versions }
    : mergeSets(held, {
        context: joinContexts(after, { ...version, dots: [entry, ...twinsOf(held, after)] }),
        versions,
      });
  const context = joinContexts(written.context, { floor: NO_STAMP, vector: [entry], dots: NO_ENTRIES });
  return { set: { context, versions: written.versions }, version };
}

/**
 * A retry that reached two coordinators has two dots, and its writer was told of one. Left standing, the other would
 * conflict with every later write of that writer, and each slow moment would add another value to the record.
 */
function twinsOf({ versions }: VersionSet, after: Context): Entry[] {
  const twins: Entry[] = [];
  for (let first = 0, end = 1; end <= versions.length; end++) {
    const { stamp } = versions[first] as Version;
    if (end < versions.length && compareStamps(stamp, (versions[end] as Version).stamp) === 0) continue;
    const dots = end - first > 1 ? versions.slice(first, end).flatMap(({ dot }) => dot ?? []) : [];
    if (dots.some((dot) => hasSeen(after, stamp, dot))) twins.push(...dots.map((dot) => entryOf(dot, stamp.time)));
    first = end;
  }
  return twins;
}

/** What a read shows: live values, one for each write. Several are a conflict. */
export function shownContents({ versions }: VersionSet, now: number): Content[] {
  // V8 grows an empty array to 17 slots at the first push, and most reads need one, so size it here.
  const shown = new Array<Content>(versions.length);
  let count = 0;
  let previous: Version | undefined;
  for (const version of versions) {
    const isRetry = previous !== undefined && compareStamps(previous.stamp, version.stamp) === 0;
    if (!isRetry && contentLiveUntil(version.content) > now) shown[count++] = version.content;
    previous = version;
  }
  return count === versions.length ? shown : shown.slice(0, count);
}

export function highestStampIn({ context, versions }: VersionSet): Stamp {
  return versions.at(-1)?.stamp ?? context.floor;
}

function isSameWrite(a: Version, b: Version): boolean {
  return compareStamps(a.stamp, b.stamp) === 0 && isSameDot(a.dot, b.dot);
}

/**
 * Two coordinators of one retried write each set its expiry by their own clock. Keeping the later one could revive a
 * value that has already read as expired, so the earlier wins.
 */
function preferred(a: Version, b: Version): Version {
  return contentLiveUntil(a.content) <= contentLiveUntil(b.content) ? a : b;
}

function compareVersions(a: Version, b: Version): number {
  return (
    compareStamps(a.stamp, b.stamp) ||
    (a.dot?.actor ?? -1) - (b.dot?.actor ?? -1) ||
    (a.dot?.counter ?? 0) - (b.dot?.counter ?? 0)
  );
}
