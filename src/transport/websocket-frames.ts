// The header of a binary WebSocket message (RFC 6455, section 5.2). ws reads all messages, and sends all others.

const WHOLE_BINARY_MESSAGE = 0x82;
const MASKED = 0x80;
const MASK_BYTES = 4;
const MAX_TINY_LENGTH = 125;
const LENGTH_IN_2_BYTES = 126;
const LENGTH_IN_8_BYTES = 127;
/** Up to this length, copying a message behind its header is quicker than having the stream gather the two. */
const MAX_JOINED_BYTES = 4000;

/**
 * What to write for a message that is made of these parts. A dialler must mask its messages, which protects proxies from
 * scripts in browsers. A mask of zeros changes no byte, and so spares both sides a pass over them.
 */
export function messageOf(parts: readonly Buffer[], isDialler: boolean): Buffer[] {
  let length = 0;
  for (const part of parts) length += part.length;
  const lengthBytes = length <= MAX_TINY_LENGTH ? 0 : length <= 0xffff ? 2 : 8;
  const headerBytes = 2 + lengthBytes + (isDialler ? MASK_BYTES : 0);
  const isJoined = parts.length === 1 && length <= MAX_JOINED_BYTES;
  const first = Buffer.allocUnsafe(isJoined ? headerBytes + length : headerBytes);
  for (let at = 2; at < headerBytes; at++) first[at] = 0;
  first[0] = WHOLE_BINARY_MESSAGE;
  first[1] =
    (isDialler ? MASKED : 0) | (lengthBytes === 0 ? length : lengthBytes === 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES);
  if (lengthBytes === 2) first.writeUInt16BE(length, 2);
  else if (lengthBytes === 8) first.writeUInt32BE(length, 6);
  if (!isJoined) return [first, ...parts];
  first.set(parts[0] as Buffer, headerBytes);
  return [first];
}
