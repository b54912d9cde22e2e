import { rmSync, writeFileSync } from "node:fs";
import { invalid } from "../base/errors.js";
import { checkCredentials } from "../client/credentials.js";
import { readAuthority } from "../server/certificates.js";
import { newSecretFile, readPrivateFile, Secrets } from "../server/secrets.js";
import type { Credentials } from "../transport/websocket.js";
import type { ClusterFlags } from "./flags.js";
import { print } from "./terminal.js";

export function credentialsOf({ tokenFile, tlsCa, insecureNoTls }: ClusterFlags): Credentials {
  const token = tokenFile
    ? tokenIn(readPrivateFile(tokenFile, "the token file"))
    : process.env.RINGLET_TOKEN || undefined;
  return checkCredentials({ token, tls: tlsCa ? { ca: readAuthority(tlsCa) } : insecureNoTls ? false : undefined });
}

/** A token alone, or a secret file, of which an admin's is taken if it has one, and one with no limits if it can be. */
function tokenIn(text: string): string {
  if (!/\s/.test(text.trim())) return text;
  const secrets = new Secrets(text);
  return (
    secrets.tokenFor("admin") ??
    secrets.tokenFor("client") ??
    secrets.tokensOf("admin")[0] ??
    secrets.tokensOf("client")[0] ??
    ""
  );
}

export function createSecretFile(path: string): void {
  if (path === "-") {
    process.stdout.write(newSecretFile());
    return;
  }
  try {
    writeFileSync(path, newSecretFile(), { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === "EEXIST") throw invalid(`${path} exists, and a cluster may depend on it: choose another name`);
    if (syscall === "open") throw invalid(`Cannot write ${path} (${code})`);
    // Part of a file would lack some secrets, and would be in the way of the next attempt.
    rmSync(path, { force: true });
    throw error;
  }
  print(`Wrote ${path}. Give every peer a copy as --secret-file, and applications only the client secret.`);
}
