/** Runs asynchronous work one piece at a time, in call order. */
export class Serial {
  /** Resolves once all the work given so far has ended, well or not. */
  drained: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    const done = this.drained.then(work);
    this.drained = done.catch(() => {});
    return done;
  }
}

/** Runs one batch at a time. The requests that arrive before a batch begins share it, and its result. */
export function batched<Request, Result>(
  run: (batch: Request[]) => Promise<Result>,
  serial: Serial = new Serial(),
): (request: Request) => Promise<Result> {
  const waiting: Request[] = [];
  let next: Promise<Result> | undefined;
  return (request) => {
    waiting.push(request);
    if (!next || waiting.length === 1) next = serial.run(() => run(waiting.splice(0)));
    return next;
  };
}
