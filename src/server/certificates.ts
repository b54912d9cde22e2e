import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext } from "node:tls";
import { invalid, messageOf } from "../base/errors.js";
import { readPrivateFile } from "./secrets.js";

export interface KeyPair {
  /** The process's own certificate, and then any intermediate ones. */
  readonly cert: string;
  readonly key: string;
}

export interface Expiry {
  readonly at: number;
  readonly of: "certificate" | "certificate authority";
}

type Chain = [X509Certificate, ...X509Certificate[]];

/** The block of one that is cut short runs to the end of the text, and so fails to parse. */
const PEM_BLOCK = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----[^-]*(?:-----END[^-]*-----)?/g;

export function readAuthority(path: string): string {
  const pem = readPrivateFile(path, "the authority's certificate");
  parseCertificates(pem, "--tls-ca");
  return pem;
}

/** The certificate must name `host`, which others will dial. */
export function readKeyPair(certPath: string, keyPath: string, host: string | undefined): KeyPair {
  const pair = { cert: readPrivateFile(certPath, "the certificate"), key: readPrivateFile(keyPath, "the TLS key") };
  const [own] = parseCertificates(pair.cert, "--tls-cert");
  try {
    if (pair.key === "") throw new Error("it is empty");
    createSecureContext(pair);
  } catch (error) {
    throw invalid(`--tls-key is not the unencrypted PEM key of --tls-cert (${messageOf(error)})`);
  }
  if (Date.parse(own.validTo) < Date.now()) throw invalid(`The certificate expired on ${own.validTo}: renew it`);
  if (host && !(isIP(host) ? own.checkIP(host) : own.checkHost(host))) {
    throw invalid(
      `The certificate is for ${own.subjectAltName ?? own.subject}, so others would refuse this peer at ${host}: ` +
        "add that to its subjectAltName, or --advertise a name that it has",
    );
  }
  return pair;
}

/** Why peers that trust `authorities` would refuse the certificate now, if they would. */
export function whyUntrusted({ cert }: KeyPair, authorities: string | undefined): string | undefined {
  const chain = parseCertificates(cert, "--tls-cert");
  if (Date.parse(chain[0].validFrom) > Date.now()) return `The certificate is not valid until ${chain[0].validFrom}`;
  if (authorities === undefined || signersOf(chain, authorities).length > 0) return undefined;
  return "No authority in --tls-ca signed the certificate: add the new authority on every peer first";
}

/** When others begin to refuse the certificate. An authority that has been replaced, and is still listed, does not count. */
export function expiryOf({ cert }: KeyPair, authorities: string | undefined): Expiry {
  const chain = parseCertificates(cert, "--tls-cert");
  const endOf = ({ validTo }: X509Certificate): number => Date.parse(validTo);
  const signers = authorities === undefined ? [] : signersOf(chain, authorities);
  const signed = Math.min(...chain.map(endOf), signers.length > 0 ? Math.max(...signers.map(endOf)) : Infinity);
  return { at: signed, of: signed < endOf(chain[0]) ? "certificate authority" : "certificate" };
}

function signersOf(chain: Chain, authorities: string): X509Certificate[] {
  return parseCertificates(authorities, "--tls-ca").filter(({ publicKey }) =>
    chain.some((link) => link.verify(publicKey)),
  );
}

function parseCertificates(pem: string, flag: string): Chain {
  try {
    const [first = "", ...rest] = pem.match(PEM_BLOCK) ?? [];
    return [new X509Certificate(first), ...rest.map((block) => new X509Certificate(block))];
  } catch {
    throw invalid(`${flag} does not hold a PEM certificate, or holds one that is cut short`);
  }
}
