import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 375, height: 740 }, hasTouch: true, isMobile: true };

function canRun(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** `HOLDFAST_TEST_BROWSER`, or a Chromium on PATH. */
export const browserPath =
  process.env.HOLDFAST_TEST_BROWSER ??
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => NAMES.map((name) => join(directory, name)))
    .find(canRun);

export function startBrowser(): Promise<Browser> {
  if (!browserPath) throw new Error("No Chromium is on PATH; install one, or name it in HOLDFAST_TEST_BROWSER.");
  return chromium.launch({ executablePath: browserPath, args: FLAGS });
}

/** A tab in a profile of its own. `faults` gathers what a page must never do: throw, open a dialog, or call elsewhere. */
export async function newTab(browser: Browser, url: string, options: BrowserContextOptions = DESKTOP) {
  const context = await browser.newContext({ locale: "en-US", timezoneId: "UTC", ...options });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(`threw ${error.stack}`));
  page.on("dialog", (dialog) => {
    faults.push(`opened a dialog: ${dialog.message()}`);
    void dialog.dismiss();
  });
  page.on("request", (request) => request.url().startsWith(url) || faults.push(`called ${request.url()}`));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  return { page, faults };
}

export const findButton = (within: Page | Locator, name: string): Locator =>
  within.getByRole("button", { name, exact: true });

/** Waits until the card on show is the one for `command`, and has been still for long enough to take a decision. */
export async function steadyCard(page: Page, command: string): Promise<Locator> {
  const card = page.locator(".card", { has: page.locator(".whole-call", { hasText: command }) });
  await card.locator(".card-foot button[aria-disabled=false]").first().waitFor();
  return card;
}
