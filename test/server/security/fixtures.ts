import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { newSecretFile, Secrets } from "../../../src/server/secrets.js";

/** A new secret file, authority and certificate for 127.0.0.1. `options` are for a peer or a gateway. */
export function credentialsIn(dir: string, days = 365) {
  mkdirSync(dir, { recursive: true });
  const newCertificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
  const openssl = (words: string) => execFileSync("openssl", words.split(" "), { cwd: dir, stdio: "pipe" });
  openssl(`${newCertificate} -days 365 -subj /CN=authority -keyout ca.key -out ca.crt`);
  openssl(
    `${newCertificate} -days ${days} -subj /CN=peer -keyout peer.key -out peer.crt -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1`,
  );
  const [secretFile, tlsCert, tlsKey, tlsCa] = ["secrets", "peer.crt", "peer.key", "ca.crt"].map((name) =>
    join(dir, name),
  );
  writeFileSync(secretFile, newSecretFile());
  const secrets = new Secrets(readFileSync(secretFile, "utf8"));
  const tokens = {
    client: secrets.tokenFor("client"),
    admin: secrets.tokenFor("admin"),
    peer: secrets.tokenFor("peer"),
  };
  const ca = readFileSync(tlsCa, "utf8");

  const send = (address: string, method: string, path: string, headers = {}, body?: string, trusted = ca) =>
    new Promise((resolve, reject) => {
      const options = { method, headers, ca: trusted };
      const sent = request(`https://${address}${path}`, options, async (response) => {
        // A feed of events never ends.
        const isFeed = response.headers["content-type"]?.startsWith("text/event-stream");
        if (isFeed) response.destroy();
        const text = isFeed ? "" : Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode, headers: response.headers, text, json: () => JSON.parse(text) });
      });
      sent.on("error", reject).end(body);
    });
  return {
    options: { secretFile, tlsCert, tlsKey, tlsCa },
    tokens,
    ca,
    send,
    as: (role: string) => ({ token: tokens[role], tls: { ca } }),
    bearer: (role: string) => ({ authorization: `Bearer ${tokens[role]}` }),
  };
}
