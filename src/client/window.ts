import { RingletError } from "../base/errors.js";

/** Enough to fill every link's batches, and few enough that no queue overflows. */
const WINDOW = 256;

/** Runs `work` on each input, a bounded number at a time. After a failure it starts no more, and rejects once all end. */
export async function inWindow<Input, Output>(
  inputs: Iterable<Input>,
  work: (input: Input) => Promise<Output>,
): Promise<Output[]> {
  if (typeof inputs !== "object" || typeof inputs?.[Symbol.iterator] !== "function") {
    throw new RingletError("invalid", "Expected an array or another iterable");
  }
  const list = [...inputs];
  const outputs = new Array<Output>(list.length);
  const failures: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < list.length && failures.length === 0) {
      const index = next++;
      try {
        outputs[index] = await work(list[index] as Input);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(WINDOW, list.length) }, worker));
  if (failures.length > 0) throw failures[0];
  return outputs;
}
