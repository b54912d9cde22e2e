import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext } from "node:tls";
import { hostOf, isLoopback } from "../base/address.js";
import { invalid, messageOf } from "../base/errors.js";
import type { Role } from "../transport/network.js";
import type { Credentials } from "../transport/websocket.js";
import { readPrivateFile, Secrets } from "./secrets.js";

export interface SecurityOptions {
  /** The path of the file that `ringlet secrets` makes. With it, every caller needs a token. */
  readonly secretFile?: string | undefined;
  /** The path of this process's PEM certificate, followed by any intermediate ones. */
  readonly tlsCert?: string | undefined;
  /** The path of the certificate's key. */
  readonly tlsKey?: string | undefined;
  /** The path of the authority that signed the peers' certificates. Without it, Node's own list is trusted. */
  readonly tlsCa?: string | undefined;
  /** Lets tokens and data cross the network unencrypted. */
  readonly insecureNoTls?: boolean | undefined;
}

export interface Security {
  /** Absent on loopback alone, where every caller is then trusted. */
  readonly secrets: Secrets | undefined;
  readonly certificate: { readonly cert: string; readonly key: string } | undefined;
  /** For dialling peers. */
  credentialsOf(role: Role): Credentials;
}

interface Exposure extends SecurityOptions {
  readonly host: string;
  readonly advertise?: string | undefined;
}

/** An advertised address counts too: whatever leads from there to loopback lets others in. */
export function exposedHost({ host, advertise }: Exposure): string | undefined {
  return [host, hostOf(advertise ?? "localhost")].find((name) => !isLoopback(name));
}

export function checkSecurity(options: Exposure): void {
  const { secretFile, tlsCert, tlsKey, tlsCa, insecureNoTls } = options;
  if (!tlsCert !== !tlsKey) throw invalid("--tls-cert and --tls-key go together: give both");
  if (insecureNoTls && (tlsCert ?? tlsCa)) {
    throw invalid("--insecure-no-tls contradicts the --tls options: give one or the other");
  }
  const exposed = exposedHost(options);
  if (exposed === undefined) return;
  const missing = [
    secretFile ? [] : '--secret-file, which "ringlet secrets FILE" makes',
    tlsCert || insecureNoTls ? [] : "--tls-cert, --tls-key and --tls-ca (or, on a private network, --insecure-no-tls)",
  ].flat();
  if (missing.length === 0) return;
  throw invalid(
    `${JSON.stringify(exposed)} is beyond loopback, where others could read and change all data. ` +
      `That needs ${missing.join(", and ")}`,
  );
}

/** `roles` must each have a secret. The certificate must name `host`, which others will dial. */
export function loadSecurity(options: SecurityOptions, roles: readonly Role[], host?: string): Security {
  const { secretFile, tlsCert, tlsKey, tlsCa, insecureNoTls } = options;
  const secrets = secretFile ? new Secrets(readPrivateFile(secretFile, "the secret file")) : undefined;
  const lacking = secrets && roles.find((role) => secrets.tokenFor(role) === undefined);
  if (lacking) throw invalid(`The secret file has no line for ${lacking}: "ringlet secrets" makes one`);
  const certificate = tlsCert && tlsKey ? loadCertificate(tlsCert, tlsKey, host) : undefined;
  const ca = tlsCa && readAuthority(tlsCa);
  const tls = certificate || ca ? { ca } : insecureNoTls ? false : undefined;
  return { secrets, certificate, credentialsOf: (role) => ({ token: secrets?.tokenFor(role), tls }) };
}

export function readAuthority(path: string): string {
  const pem = readPrivateFile(path, "the authority's certificate");
  parseCertificate(pem, "--tls-ca");
  return pem;
}

function loadCertificate(certPath: string, keyPath: string, host: string | undefined): Security["certificate"] {
  const pair = { cert: readPrivateFile(certPath, "the certificate"), key: readPrivateFile(keyPath, "the TLS key") };
  const parsed = parseCertificate(pair.cert, "--tls-cert");
  try {
    if (pair.key === "") throw new Error("it is empty");
    createSecureContext(pair);
  } catch (error) {
    throw invalid(`--tls-key is not the unencrypted PEM key of --tls-cert (${messageOf(error)})`);
  }
  if (Date.parse(parsed.validTo) < Date.now()) {
    throw invalid(`The certificate expired on ${parsed.validTo}: renew it`);
  }
  if (host && !(isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host))) {
    throw invalid(
      `The certificate is for ${parsed.subjectAltName ?? parsed.subject}, so others would refuse this peer at ${host}: ` +
        "add that to its subjectAltName, or --advertise a name that it has",
    );
  }
  return pair;
}

function parseCertificate(pem: string, flag: string): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch {
    throw invalid(`${flag} does not hold a PEM certificate`);
  }
}
