// `getMany` and `putMany`. Each copies all of its input at once, and then sends a part of it at a time.
import { invalid } from "../base/errors.js";
import type { Content } from "../model/content.js";
import type { Key } from "../ring/keys.js";
import { type Item, itemOf } from "./items.js";
import { aboutKey, copyKey, nameOf } from "./keys.js";
import { GET_OPTIONS, type GetOptions, type PutOptions, takeOptions, ttlMsOf } from "./options.js";
import { readItem, writeItem } from "./session/dispatch.js";
import type { WriteResult } from "./session/quorum-operations.js";
import type { Session } from "./session/session.js";
import { decodeValue, encodeValue } from "./values.js";

/** Enough to fill every link's batches, and few enough that no queue overflows. */
const WINDOW = 256;

export function getMany<V>(
  session: Session,
  name: string,
  keys: Iterable<Key>,
  given: GetOptions<V>,
): Promise<(Item<V> | undefined)[]> {
  const options = takeOptions(given, GET_OPTIONS);
  const inputs = Array.from(iterable(keys), (key) => ({ key: copyKey(key) }));
  return inWindow(inputs, ({ key }) =>
    readItem(session, name, key, options, (reading) => itemOf(key, reading, options, decodeValue)),
  );
}

export function putMany(
  session: Session,
  name: string,
  entries: Iterable<readonly [Key, unknown]>,
  given: PutOptions,
): Promise<WriteResult[]> {
  const options = takeOptions(given, ["w", "sloppy", "ttl"]);
  ttlMsOf(options.ttl);
  const latest = new Map<string, Promise<WriteResult>>();
  return inWindow(Array.from(iterable(entries), encodeEntry), ({ key, content }) => {
    const id = typeof key === "string" ? key : nameOf(key);
    const put = (): Promise<WriteResult> => writeItem(session, name, key, content, options);
    const written = latest.get(id)?.then(put) ?? put();
    latest.set(id, written);
    return written;
  });
}

function encodeEntry(entry: readonly [Key, unknown]): { key: Key; content: Content } {
  if (!Array.isArray(entry)) throw invalid("putMany takes [key, value] pairs");
  const [key, value] = entry;
  try {
    return { key: copyKey(key), content: encodeValue(value) };
  } catch (error) {
    throw aboutKey(key, error);
  }
}

function iterable<Input>(inputs: Iterable<Input>): Iterable<Input> {
  if (typeof inputs === "object" && typeof inputs?.[Symbol.iterator] === "function") return inputs;
  throw invalid("Expected an array or another iterable");
}

/** Runs `work` on each input, a bounded number at a time. After a failure it starts no more, and rejects once all end. */
async function inWindow<Input extends { readonly key: Key }, Output>(
  inputs: readonly Input[],
  work: (input: Input) => Promise<Output>,
): Promise<Output[]> {
  const outputs = new Array<Output>(inputs.length);
  const failures: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < inputs.length && failures.length === 0) {
      const index = next++;
      const input = inputs[index] as Input;
      try {
        outputs[index] = await work(input);
      } catch (error) {
        failures.push(aboutKey(input.key, error));
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(WINDOW, inputs.length) }, worker));
  if (failures.length > 0) throw failures[0];
  return outputs;
}
