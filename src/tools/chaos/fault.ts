export interface Fault {
  readonly description: string;
  /** Waits until the promises cover this fault. */
  prepare?(): Promise<void>;
  /** Does the harm, waits for `hold`, and undoes what can be undone. It may `tell` what came of it. */
  run(hold: () => Promise<void>, tell: (outcome: string) => void): Promise<void>;
}
