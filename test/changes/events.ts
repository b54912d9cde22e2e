import { once } from "node:events";
import { get } from "node:http";
import { get as getSecurely } from "node:https";
import { expect } from "vitest";

export const PATIENCE = { timeout: 20_000, interval: 5 };

/** Reads server-sent events as a browser would. `nth` counts those that have an id or data, from 0. */
export async function eventsAt(url: string, options = {}) {
  const [response] = await once((url.startsWith("https") ? getSecurely : get)(url, options), "response");
  let text = "";
  response.setEncoding("utf8").on("data", (chunk) => {
    text += chunk;
  });
  response.on("error", () => {});
  const events = () =>
    text
      .split("\n\n")
      .slice(0, -1)
      .map((block) => Object.fromEntries(block.split(/[\r\n]/).map((line) => /^(\w*): ?(.*)/s.exec(line).slice(1))))
      .filter(({ id, data }) => id || data);
  const nth = async (count: number) => {
    await expect.poll(() => events().length, PATIENCE).toBeGreaterThan(count);
    const { data, ...rest } = events()[count];
    return { ...rest, data: data && JSON.parse(data) };
  };
  return { response, events, nth, text: () => text };
}
