import type { IncomingMessage } from "node:http";
import * as v from "valibot";
import { RingletError } from "../base/errors.js";

const MAX_REFUSAL_BYTES = 4096;
const refusalSchema = v.pipe(v.string(), v.parseJson(), v.object({ error: v.object({ message: v.string() }) }));

/** Why an upgrade was answered with an ordinary response. */
export async function refusalIn(response: IncomingMessage): Promise<RingletError> {
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk;
    if (body.length > MAX_REFUSAL_BYTES) break;
  }
  const refusal = v.safeParse(refusalSchema, body);
  const message = refusal.success ? refusal.output.error.message : `it answered with status ${response.statusCode}`;
  return new RingletError(response.statusCode === 401 ? "unauthorized" : "unavailable", message);
}

/** A failure of TLS is `unauthorized`, since trying again cannot mend it. */
export function explainDialError(error: NodeJS.ErrnoException): Error {
  const { code = "", message } = error;
  if (/wrong version number|packet length too long/.test(message)) {
    return new RingletError("unauthorized", "It does not speak TLS: give --insecure-no-tls, or { tls: false }");
  }
  if (!/CERT|SIGNATURE|ISSUER|INVALID_CA|INVALID_PURPOSE/.test(code)) return error;
  return new RingletError(
    "unauthorized",
    `Its certificate is not trusted (${message.trim()}): it must name this address and be signed by the ` +
      "authority in --tls-ca, or { tls: { ca } }",
  );
}
