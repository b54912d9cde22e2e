import { isUint8Array } from "node:util/types";
import * as v from "valibot";
import { parseInput } from "../base/parse.js";
import type { Credentials } from "../transport/websocket.js";

const TOKEN_RULE = "The token must be one secret from the cluster's secret file, without the name of its role";
const TLS_RULE = "tls must be true, false or { ca }, where ca is the text of a PEM certificate and not its path";

const pem = v.custom<string | Uint8Array>(
  (ca) => (typeof ca === "string" || isUint8Array(ca)) && Buffer.from(ca).includes("CERTIFICATE-----"),
  TLS_RULE,
);

/** Every rule has its own message, since valibot's would quote the input. */
const schema = v.object({
  token: v.optional(v.pipe(v.string(TOKEN_RULE), v.trim(), v.regex(/^[!-~]+$/, TOKEN_RULE))),
  tls: v.optional(
    v.union(
      [
        v.boolean(),
        v.strictObject(
          {
            ca: v.optional(
              v.pipe(
                pem,
                v.transform((ca) => Buffer.from(ca).toString()),
              ),
            ),
          },
          TLS_RULE,
        ),
      ],
      TLS_RULE,
    ),
  ),
});

export function checkCredentials(credentials: Credentials): Credentials {
  return parseInput(schema, credentials);
}
