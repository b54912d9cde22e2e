import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { packageFile } from "../base/package-files.js";
import { send } from "./replies.js";

/** The build joins the markup, the style and the script into this one file. */
const PAGE = "dist/dashboard/index.html";

/** The page holds no data, so it needs neither a token nor a cluster. It is what asks for the one, and says if the other is away. */
export async function sendDashboard(response: ServerResponse): Promise<void> {
  const page = await readFile(packageFile(PAGE), "utf8");
  const headers = ["Content-Security-Policy", policyFor(page), "Cache-Control", "no-cache"];
  send(response, 200, headers, "text/html; charset=utf-8", page);
}

/** Hashes and not 'self', which would also trust whatever users have stored on this origin. */
function policyFor(page: string): string {
  const hashOf = (tag: string): string => {
    const start = page.indexOf(">", page.indexOf(`<${tag}`)) + 1;
    const source = page.slice(start, page.indexOf(`</${tag}>`, start));
    return `'sha256-${createHash("sha256").update(source).digest("base64")}'`;
  };
  return [
    "default-src 'none'",
    `script-src ${hashOf("script")}`,
    `style-src ${hashOf("style")}`,
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");
}
