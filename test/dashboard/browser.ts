import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { test as base } from "vitest";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const onPath = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => NAMES.map((name) => join(dir, name)));
const executablePath = process.env.CHROMIUM || onPath.find(existsSync);
const MISSING = "The dashboard's tests need Chromium: put it on PATH, or set CHROMIUM to its path";

if (!executablePath && process.env.REQUIRE_BROWSER) throw new Error(MISSING);
if (!executablePath) process.stderr.write(`Skipped. ${MISSING}\n`);

export const test = base.skipIf(!executablePath);
export const hasBrowser = executablePath !== undefined;

export function launch() {
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** A new tab that notes all that it requests and every complaint of the browser's. */
export async function openTab(browser, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(60_000);
  const seen = { urls: [], complaints: [] };
  page.on("request", (request) => seen.urls.push(request.url()));
  page.on("pageerror", (error) => seen.complaints.push(error.message));
  page.on(
    "console",
    (message) => ["error", "warning"].includes(message.type()) && seen.complaints.push(message.text()),
  );
  return { page, ...seen };
}
