import { RingletError } from "../../base/errors.js";
import { type CallTrace, traced } from "../calls.js";
import { type CallOptions, checkOptions, copyOptions, type OptionName, timeoutMsOf } from "../options.js";
import { blame } from "../session/blame.js";
import { Cancelled, Scope } from "../session/scope.js";
import type { Session } from "../session/session.js";

/** Values that arrive over time. Leaving the loop ends it, as does `close()` on its connection. */
export interface Feed<T> extends AsyncIterableIterator<T> {
  /** Ends it at once, even while `next()` waits. */
  return(): Promise<IteratorResult<T>>;
}

const ENDED = new RingletError("unavailable", "The feed was ended");

/**
 * Runs a user's call that has no end of its own. Nothing happens before the first value is asked for. `open` gets a
 * checked copy of the options, and a session whose scope ends with the feed.
 */
export function openFeed<Options extends CallOptions, T>(
  session: Session,
  trace: CallTrace,
  given: Options,
  allowed: readonly OptionName[],
  open: (session: Session, options: Options) => AsyncIterator<T>,
): Feed<T> {
  const options = copyOptions(given, allowed);
  const { closeListeners } = session.connection;
  let scope: Scope | undefined;
  const end = (): void => scope?.stop(ENDED);

  async function* steps(): AsyncGenerator<T, undefined> {
    try {
      let step!: () => Promise<IteratorResult<T>>;
      // Only the first step is traced, as the others mostly wait.
      let result = await traced(trace, async () => {
        session.checkOpen();
        checkOptions(options, allowed);
        const { signal, timeout } = options;
        const own = new Scope(session.clock, signal, timeout === undefined ? undefined : timeoutMsOf(timeout));
        const source = open(session.within(own), options);
        scope = own;
        closeListeners.add(end);
        step = () => own.run(() => source.next());
        return step();
      });
      while (!result.done) {
        yield result.value;
        result = await step().catch((error: unknown) =>
          error instanceof Cancelled ? Promise.reject(error.cause) : blame(error, trace),
        );
      }
    } catch (error) {
      if (scope?.failure !== ENDED) throw error;
    } finally {
      end();
      closeListeners.delete(end);
    }
  }

  const generator = steps();
  const feed: Feed<T> = {
    next: () => generator.next(),
    return() {
      // A generator's own `return` would queue behind a `next` that may never end.
      end();
      return generator.return(undefined);
    },
    [Symbol.asyncIterator]: () => feed,
  };
  return feed;
}
