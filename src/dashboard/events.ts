import { Refusal, request, TIMEOUT_MS } from "./api.js";

export interface ServerEvent {
  readonly id: string;
  readonly data: string;
}

/** Not `EventSource`, which can send a token only in its URL. It returns when the peer ends the stream. */
export async function* eventsAt(path: string, signal: AbortSignal): AsyncGenerator<ServerEvent> {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), TIMEOUT_MS);
  const { body } = await request(path, AbortSignal.any([signal, patience.signal])).finally(() => clearTimeout(timer));
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const blocks = (unread + chunk.value).split("\n\n");
    unread = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      const field = (name: string): string | undefined =>
        lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      const data = field("data");
      if (data === undefined) continue;
      if (field("event") === "error") throw new Refusal(JSON.parse(data).error.message, 503);
      yield { id: field("id") ?? "", data };
    }
  }
}
