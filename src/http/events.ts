// Server-sent events as bytes. Each is framed as a chunk of HTTP/1.1, so one buffer serves all the streams that get it.

export const EVENT_STREAM_TYPE = "text/event-stream";

const LINE_FEED = 0x0a;
const LINE_BREAKS = [LINE_FEED, 0x0d];
const SPACE = 0x20;
const EVENT_END = Buffer.from("\n\n\r\n");

export interface ServerEvent {
  /** What a browser sends back as `Last-Event-ID`. It must be one line of ASCII. */
  readonly id: string;
  /** Without it, a browser only notes the id. */
  readonly json?: Buffer;
}

export function chunkOf(text: string): Buffer {
  return Buffer.from(`${Buffer.byteLength(text).toString(16)}\r\n${text}\r\n`);
}

export function withoutFraming(chunk: Buffer): Buffer {
  return chunk.subarray(chunk.indexOf(LINE_FEED) + 1, -2);
}

/** A line break in a value would end the field, and what followed could pose as an event. In JSON it is only spacing. */
export function encodeEvent({ id, json }: ServerEvent): Buffer {
  if (!json) return chunkOf(`id: ${id}\n\n`);
  const fields = `id: ${id}\ndata: `;
  const head = Buffer.from(`${(fields.length + json.length + 2).toString(16)}\r\n${fields}`);
  const bytes = Buffer.concat([head, json, EVENT_END]);
  const data = bytes.subarray(head.length, -EVENT_END.length);
  for (const byte of LINE_BREAKS) {
    for (let at = data.indexOf(byte); at >= 0; at = data.indexOf(byte, at)) data[at] = SPACE;
  }
  return bytes;
}
