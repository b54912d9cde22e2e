import { writeFileSync } from "node:fs";
import { RingletError } from "../base/errors.js";
import { checkCredentials } from "../client/credentials.js";
import { readPrivateFile } from "../server/private-file.js";
import { newSecretFile, Secrets } from "../server/secrets.js";
import { readAuthority } from "../server/security.js";
import type { Credentials } from "../transport/websocket.js";
import type { ClusterFlags } from "./flags.js";

export function credentialsOf({ tokenFile, tlsCa, insecureNoTls }: ClusterFlags): Credentials {
  const token = tokenFile
    ? tokenIn(readPrivateFile(tokenFile, "the token file"))
    : process.env.RINGLET_TOKEN || undefined;
  return checkCredentials({ token, tls: tlsCa ? { ca: readAuthority(tlsCa) } : insecureNoTls ? false : undefined });
}

/** A token alone, or a secret file, of which the admin token is taken if it has one. */
function tokenIn(text: string): string {
  if (!/\s/.test(text.trim())) return text;
  const secrets = new Secrets(text);
  return secrets.tokenFor("admin") ?? secrets.tokenFor("client") ?? "";
}

export function createSecretFile(path: string): void {
  try {
    writeFileSync(path, newSecretFile(), { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    throw new RingletError("invalid", `${path} exists, and a cluster may depend on it: choose another name`);
  }
}
