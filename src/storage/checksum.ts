import { deflateSync } from "node:zlib";

// Node's zlib asks what the processor can do only when it first compresses. Until then it computes each CRC-32 in
// software, which takes six times as long.
deflateSync("");

export { crc32 } from "node:zlib";
