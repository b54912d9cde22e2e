import { isUint8Array } from "node:util/types";
import * as v from "valibot";
import { parseInput } from "../base/parse.js";
import type { Credentials } from "../transport/websocket.js";

const TOKEN_RULE = "The token must be one secret from the cluster's secret file, without the name of its role";
const TLS_RULE = "tls must be true, false or { ca }, where ca is the text of a PEM certificate and not its path";

const isPem = (ca: unknown): boolean =>
  (typeof ca === "string" || isUint8Array(ca)) && Buffer.from(ca).includes("CERTIFICATE-----");
const pem = v.pipe(
  v.custom<string | Uint8Array>(isPem, TLS_RULE),
  v.transform((ca) => Buffer.from(ca).toString()),
);

/** Every rule has its own message, since valibot's would quote the input. */
const schema = v.object({
  token: v.optional(v.pipe(v.string(TOKEN_RULE), v.trim(), v.regex(/^[!-~]+$/, TOKEN_RULE))),
  tls: v.optional(v.union([v.boolean(), v.strictObject({ ca: v.optional(pem) }, TLS_RULE)], TLS_RULE)),
});

export function checkCredentials(credentials: Credentials): Credentials {
  return parseInput(schema, credentials);
}
