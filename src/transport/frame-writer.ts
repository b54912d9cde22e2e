import { Writer } from "../base/bytes.js";

/** Below this length, a copy costs less than one more part to send. */
const MIN_ATTACHED_BYTES = 8 * 1024;
/** A turn seldom has more frames open. */
const MAX_SPARES = 8;
const MAX_SPARE_BYTES = 64 * 1024;
const spares: FrameWriter[] = [];

/** V8 counts each new buffer against its heap's limit, so a buffer for each frame would bring a full collection every few seconds. */
export function emptyFrame(expectedBytes: number): FrameWriter {
  return spares.pop() ?? new FrameWriter(expectedBytes);
}

/** Only once the socket is done with its parts. */
export function recycle(frame: FrameWriter): void {
  if (spares.length >= MAX_SPARES || frame.length > MAX_SPARE_BYTES) return;
  frame.takeBack(0);
  spares.push(frame);
}

/** A frame that is being written. Long values are attached to it, and not copied in, so `length` leaves them out. */
export class FrameWriter extends Writer {
  private readonly attached: { readonly at: number; readonly bytes: Buffer }[] = [];
  private attachedBytes = 0;

  get totalBytes(): number {
    return this.length + this.attachedBytes;
  }

  override lasting(bytes: Buffer): this {
    if (bytes.length < MIN_ATTACHED_BYTES) return this.rest(bytes);
    this.attached.push({ at: this.length, bytes });
    this.attachedBytes += bytes.length;
    return this;
  }

  /** Takes back the message that began at this `length`, with its attachments. One at that very place is an earlier message's. */
  takeBack(length: number): void {
    this.length = length;
    while ((this.attached.at(-1)?.at ?? 0) > length) this.attachedBytes -= this.attached.pop()?.bytes.length ?? 0;
  }

  /** The whole frame, in order. */
  parts(): Buffer[] {
    const own = this.finish();
    const parts: Buffer[] = [];
    let from = 0;
    for (const { at, bytes } of this.attached) {
      parts.push(own.subarray(from, at), bytes);
      from = at;
    }
    if (from < own.length) parts.push(from === 0 ? own : own.subarray(from));
    return parts;
  }
}
