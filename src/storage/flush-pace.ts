// How fast a flush goes. Replicas take the same writes and so flush together: flat out, they would leave no core for requests.

/** A flush is on time if it ends before the next memtable is this full. */
const DUE_AT_FILL = 0.8;
/** A flush that has made no progress is late only once the next memtable is this full. */
const GRACE_FILL = 0.1;
const SMALLEST_SLICE = 0.25;
const LARGEST_SLICE = 2;
/** A flush that is late by a whole memtable would take this many slices at once. */
const SLICES_PER_LAG = 8;

export interface Pace {
  /** The size of the next commit, in slices. */
  readonly slices: number;
  readonly rests: boolean;
}

/** `fill` is that of the active memtable, and `progress` that of the flush: both from 0 to 1. */
export function paceOf(fill: number, progress: number): Pace {
  const lag = Math.max(0, fill - GRACE_FILL - progress * (DUE_AT_FILL - GRACE_FILL));
  return { slices: Math.min(SMALLEST_SLICE + lag * SLICES_PER_LAG, LARGEST_SLICE), rests: lag === 0 };
}
