import type { Feed } from "../watch/feed.js";

/**
 * Gives the values of a feed of batches one by one. A step of a feed costs several times as much as a change does.
 * Once `isOver`, the rest of a batch is dropped, and the feed itself says why.
 */
export function unbatched<T>(batches: Feed<readonly T[]>, isOver: () => boolean): Feed<T> {
  let isEnded = false;
  async function* values(): AsyncGenerator<T, undefined> {
    for await (const batch of batches) {
      for (const value of batch) {
        if (isEnded || isOver()) break;
        yield value;
      }
    }
  }
  const generator = values();
  const feed: Feed<T> = {
    next: () => generator.next(),
    async return() {
      isEnded = true;
      // First, since a generator's own `return` would queue behind a `next` that may never end.
      await batches.return();
      return generator.return(undefined);
    },
    [Symbol.asyncIterator]: () => feed,
  };
  return feed;
}
