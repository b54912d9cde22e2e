export const LIVENESSES = ["alive", "suspect", "dead"] as const;

/** One peer's opinion of another. It changes routing only, and never moves data. */
export type Liveness = (typeof LIVENESSES)[number];
