import { invalid, messageOf } from "../base/errors.js";
import { ROLES, type Role } from "../transport/network.js";
import type { Credentials } from "../transport/websocket.js";
import { type Expiry, expiryOf, type KeyPair, readAuthority, readKeyPair, whyUntrusted } from "./certificates.js";
import { readPrivateFile, Secrets } from "./secrets.js";
import type { SecurityOptions } from "./security-options.js";

/** How long before a certificate expires that becomes a problem. */
const EXPIRY_WARNING_MS = 30 * 86_400_000;

/** A peer's certificate must name `host`, at which the other peers dial it. */
export type Holder = { readonly kind: "peer"; readonly host: string } | { readonly kind: "gateway" };

interface Files {
  readonly secrets: Secrets | undefined;
  readonly certificate: KeyPair | undefined;
  readonly ca: string | undefined;
  readonly expiry: Expiry | undefined;
}

/** The secrets and certificates of one process, as its files last gave them. */
export class Security {
  /** Why the latest reload changed nothing. */
  reloadFailure: string | undefined = undefined;
  #files: Files;

  constructor(
    private readonly options: SecurityOptions,
    private readonly holder: Holder,
  ) {
    this.#files = readFiles(options, holder);
  }

  /** Absent on loopback alone, where every caller is then trusted. */
  get secrets(): Secrets | undefined {
    return this.#files.secrets;
  }

  get certificate(): KeyPair | undefined {
    return this.#files.certificate;
  }

  get expiresAt(): number {
    return this.#files.expiry?.at ?? Number.POSITIVE_INFINITY;
  }

  /** For dialling peers. */
  credentialsOf(role: Role): Credentials {
    const { secrets, certificate, ca } = this.#files;
    const tls = certificate || ca ? { ca } : this.options.insecureNoTls ? false : undefined;
    return { token: secrets?.tokenFor(role), tls };
  }

  /** Takes all of the files as they are now, or throws and takes none. */
  reload(): void {
    try {
      const files = readFiles(this.options, this.holder);
      // Open links would hide such a certificate until the next dial, perhaps weeks later.
      const distrust = this.distrustOf(files);
      if (distrust && !this.distrustOf(this.#files)) throw invalid(distrust);
      this.#files = files;
      this.reloadFailure = undefined;
    } catch (error) {
      this.reloadFailure = messageOf(error);
      throw error;
    }
  }

  /** What would keep this process from starting again, now or soon. Each follows its address in a sentence. */
  problems(): string[] {
    const { reloadFailure } = this;
    const { expiry } = this.#files;
    const problems = reloadFailure
      ? [`could not reload, and keeps its old secrets and certificates. ${reloadFailure}`]
      : [];
    if (expiry && expiry.at - Date.now() < EXPIRY_WARNING_MS) {
      const when = `${expiry.at < Date.now() ? "expired" : "expires"} at ${new Date(expiry.at).toISOString()}`;
      problems.push(`has a ${expiry.of} that ${when}: renew it, and reload`);
    }
    return problems;
  }

  /** A gateway's authorities are those of the peers, and need not have signed its own certificate. */
  private distrustOf({ certificate, ca }: Files): string | undefined {
    return certificate && whyUntrusted(certificate, this.holder.kind === "peer" ? ca : undefined);
  }
}

function readFiles({ secretFile, tlsCert, tlsKey, tlsCa }: SecurityOptions, holder: Holder): Files {
  const secrets = secretFile ? new Secrets(readPrivateFile(secretFile, "the secret file")) : undefined;
  const isPeer = holder.kind === "peer";
  const lacking = secrets && (isPeer ? ROLES : ["client"]).find((role) => secrets.tokensOf(role).length === 0);
  if (lacking) throw invalid(`The secret file has no line for ${lacking}: "ringlet secrets" makes one`);
  if (secrets && !isPeer && secrets.tokenFor("client") === undefined) {
    throw invalid("A gateway's secret file needs a client line with no limits, which it sends to the peers");
  }
  const certificate = tlsCert && tlsKey ? readKeyPair(tlsCert, tlsKey, isPeer ? holder.host : undefined) : undefined;
  const ca = tlsCa ? readAuthority(tlsCa) : undefined;
  return { secrets, certificate, ca, expiry: certificate && expiryOf(certificate, ca) };
}
