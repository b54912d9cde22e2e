// AWS Signature Version 4, checked by signing the request again with each secret that its access key id may stand for.
import { createHmac, hash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { DynamoError } from "../errors.js";

/** As AWS allows. A request that was overheard can be sent again for this long. */
const MAX_SKEW_MS = 15 * 60_000;
const ALGORITHM = "AWS4-HMAC-SHA256";
const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 +Credential=([^/\s]+)\/(\d{8}\/[^/\s]{1,64}\/dynamodb\/aws4_request), *SignedHeaders=([^,\s]+), *Signature=([0-9a-f]{64})$/;
const SHA256 = /^[0-9a-f]{64}$/;
const DATE = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/;
/** Unsigned, these would let a signature be used on another peer, at another time, or for another operation. */
const MUST_BE_SIGNED = ["host", "x-amz-date", "x-amz-target"];
const MAX_SIGNING_KEYS = 64;

/** The tokens that an access key id stands for. */
export type TokensOf = (accessKeyId: string) => readonly string[];

export interface Check {
  /** Whether the caller is known to have a token already. */
  readonly isProven: boolean;
  /** Gives the token that signed, or throws. */
  finish(body: Buffer): string;
}

export class BadSignature extends DynamoError {}

export class Signatures {
  // Deriving a key takes four of a check's seven hashes.
  readonly #signingKeys = new Map<string, Buffer>();

  constructor(private readonly tokensOf: TokensOf) {}

  /** Checks all that needs no body. That includes the signature itself, if the request states its body's hash. */
  begin(request: IncomingMessage, now: number): Check {
    const { authorization, "x-amz-date": date = "" } = request.headers;
    if (authorization === undefined) {
      throw new BadSignature("MissingAuthenticationTokenException", "This cluster has secrets, so sign the request");
    }
    const [, keyId = "", scope = "", signed = "", signature] = AUTHORIZATION.exec(authorization) ?? [];
    if (!signature) throw incomplete(`Authorization must hold a signature of ${ALGORITHM} for the service dynamodb`);
    const names = signed.split(";");
    const unsigned = MUST_BE_SIGNED.find((name) => !names.includes(name));
    if (unsigned) throw incomplete(`The header ${unsigned} must be signed`);
    if (new Set(names).size < names.length) throw incomplete("SignedHeaders names a header twice");
    checkDate(String(date), scope, now);
    const tokens = this.tokensOf(keyId);
    if (tokens.length === 0) {
      const message =
        'The access key id must be the name or role of a token in the secret file, such as "client" or "admin"';
      throw new BadSignature("UnrecognizedClientException", message);
    }
    const signerOf = (bodyHash: string): string => {
      const headers = names.map((name) => `${name}:${canonicalValue(request, name)}\n`).join("");
      const canonical = ["POST", "/", "", headers, signed, bodyHash].join("\n");
      const text = [ALGORITHM, date, scope, hash("sha256", canonical)].join("\n");
      const given = Buffer.from(signature, "hex");
      // Every token is tried, so that the time taken does not tell which one matched.
      const [token] = tokens.filter((own) => timingSafeEqual(hmac(this.signingKey(own, scope), text), given));
      if (token !== undefined) return token;
      const message = "The signature does not match: the secret access key must be a token of that name or role";
      throw new BadSignature("InvalidSignatureException", message);
    };
    const stated = String(request.headers["x-amz-content-sha256"]);
    if (!SHA256.test(stated)) return { isProven: false, finish: (body) => signerOf(hash("sha256", body)) };
    const token = signerOf(stated);
    const finish = (body: Buffer): string => {
      if (hash("sha256", body) === stated) return token;
      throw new BadSignature("InvalidSignatureException", "The body does not match the hash in x-amz-content-sha256");
    };
    return { isProven: true, finish };
  }

  private signingKey(token: string, scope: string): Buffer {
    const name = `${scope} ${token}`;
    const key = this.#signingKeys.get(name) ?? scope.split("/").reduce(hmac, Buffer.from(`AWS4${token}`));
    if (this.#signingKeys.size >= MAX_SIGNING_KEYS) this.#signingKeys.clear();
    this.#signingKeys.set(name, key);
    return key;
  }
}

function checkDate(date: string, scope: string, now: number): void {
  const time = DATE.test(date) ? Date.parse(date.replace(DATE, "$1-$2-$3T$4:$5:$6Z")) : Number.NaN;
  if (Number.isNaN(time) || !scope.startsWith(date.slice(0, 8))) {
    throw incomplete("X-Amz-Date must be a time such as 20300131T120000Z, on the day that the credential names");
  }
  if (Math.abs(time - now) <= MAX_SKEW_MS) return;
  // SDKs look for these first words, and then set their clock by the reply's.
  const fault = time < now ? "Signature expired" : "Signature not yet current";
  const message = `${fault}: ${date} is over 15 minutes from this peer's time, ${new Date(now).toISOString()}`;
  throw new BadSignature("InvalidSignatureException", message);
}

function canonicalValue({ headersDistinct }: IncomingMessage, name: string): string {
  const values = Object.hasOwn(headersDistinct, name) ? headersDistinct[name] : undefined;
  return (values ?? []).map((value) => value.trim().replace(/\s+/g, " ")).join(",");
}

function hmac(key: Buffer, text: string): Buffer {
  return createHmac("sha256", key).update(text).digest();
}

function incomplete(message: string): DynamoError {
  return new BadSignature("IncompleteSignatureException", message);
}
