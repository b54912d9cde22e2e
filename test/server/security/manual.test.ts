import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sandbox } from "../peers.js";

const { newDir } = sandbox();

test.skipIf(process.platform === "win32")("the manual's certificates pass the strictest check", () => {
  const manual = readFileSync(new URL("../../../docs/operations.md", import.meta.url), "utf8");
  const [authority] = /^openssl req -x509 [^`]*?-out ca\.crt$/m.exec(manual);
  const [certify] = /^certify\(\) {$[^`]*?^}$/m.exec(manual);
  const cwd = newDir();
  mkdirSync(cwd);
  const script = [
    authority,
    certify,
    "certify IP:127.0.0.1",
    "openssl verify -x509_strict -purpose sslserver -verify_ip 127.0.0.1 -CAfile ca.crt peer.crt",
    "openssl x509 -in peer.crt -noout -text",
  ];
  const printed = execFileSync("bash", ["-ec", script.join("\n")], { cwd, stdio: "pipe", encoding: "utf8" });
  expect(printed).toMatch(/^peer.crt: OK$/m);
  // Apple's systems refuse a certificate without it.
  expect(printed).toContain("TLS Web Server Authentication");
});
