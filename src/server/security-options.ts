import { hostOf, isLoopback } from "../base/address.js";
import { invalid } from "../base/errors.js";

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
