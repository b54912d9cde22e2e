import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { test as base, expect } from "vitest";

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
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ignoreHTTPSErrors: true, ...options });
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

export const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
export const PATIENTLY = { timeout: 60_000 };
export const MARKUP = '<img src=x onerror="document.title=1"></td><b>';

export const textOf = (page, selector) => expect.poll(() => page.locator(selector).textContent(), PATIENTLY);
export const hasFocus = (page, selector) => page.evaluate((wanted) => document.activeElement.matches(wanted), selector);

/** Gets there as someone with no mouse would. */
export async function tabTo(page, selector, key = "Tab") {
  await page.locator(selector).first().waitFor();
  for (let presses = 0; !(await hasFocus(page, selector)); presses++) {
    if (presses === 60) throw new Error(`The keyboard does not reach ${selector}`);
    await page.keyboard.press(key);
  }
}

/** Whether it is on the screen, with nothing drawn over its middle. */
export function isInSight(page, selector) {
  return page.locator(selector).evaluate((element) => {
    const { left, top, width, height } = element.getClientRects()[0];
    return element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
  });
}

/** The text of each figure, button or box that reaches past its card, and "the page" if that scrolls sideways. */
export function cutOff(page) {
  return page.evaluate(() => {
    const parts = [...document.querySelectorAll(".figure, .number, .pill, .peer, button, input, select, pre")];
    const cut = parts.filter((part) => {
      const card = part.closest("section, #totals > div") ?? document.body;
      const isSqueezed = part.matches(".figure, .number") && part.scrollWidth > part.clientWidth + 1;
      return isSqueezed || part.getBoundingClientRect().right > card.getBoundingClientRect().right;
    });
    const { scrollWidth, clientWidth } = document.documentElement;
    return [...cut.map(({ textContent }) => textContent), ...(scrollWidth > clientWidth ? ["the page"] : [])];
  });
}
