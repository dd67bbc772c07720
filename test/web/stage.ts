import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import type { Role } from "../../src/api/access.js";
import type { ExecutionRequest } from "../../src/client/index.js";
import type { ModelRequest, Responder, ScriptedReply } from "../../src/testing/scripted-model/server.js";
import { machineHas, startTestStack, type TestStack, writeFiles } from "../support/index.js";
import { browserPath, DESKTOP, newTab, startBrowser } from "./browser.js";

type Replies = (ScriptedReply | string | Responder)[];

export const hasBrowser = machineHas(browserPath);

export const run = (command: string) => ({ name: "execute", args: { command } });
export const write = (file_path: string, content: string) => ({ name: "write_file", args: { file_path, content } });

/** One stack and one browser for the tests of a file. Each test gets an empty inbox, and fails if a page misbehaved. */
export function setUpStage() {
  const scripts = new Map<string, Replies>();
  const tabs: { page: Page; faults: string[] }[] = [];
  const keptTabs = new Map<BrowserContextOptions, Page>();
  let browser: Browser;

  function script(request: ModelRequest) {
    const reply = [...scripts].findLast(([task]) => request.task.includes(task))?.[1][request.step] ?? "Done.";
    return typeof reply === "function" ? reply(request) : reply;
  }

  const stage = {
    stack: undefined as unknown as TestStack,
    /** Scripts the model for `task`, and returns a new directory to work in. */
    prepare(task: string, replies: Replies, files: Record<string, string> = {}): string {
      scripts.set(task, replies);
      const directory = join(stage.stack.root, randomUUID());
      writeFiles(directory, { "README.md": "A project.\n", ...files });
      return directory;
    },
    async start(task: string, replies: Replies, request: Partial<ExecutionRequest> = {}) {
      const directory = stage.prepare(task, replies);
      return { ...(await stage.stack.submit(task, { workspace: { path: directory }, ...request })), directory };
    },
    /** Starts a task whose first reply makes these commands, and waits until they are held. */
    async hold(commands: string[], request?: Partial<ExecutionRequest>) {
      const execution = await stage.start(
        `Task ${randomUUID()}`,
        [{ text: "I need these.", calls: commands.map(run) }],
        request,
      );
      return { ...execution, offers: await stage.stack.waitForApprovals(execution.id) };
    },
    createToken: async (name: string, role: Role) => (await stage.stack.client.tokens.create({ name, role })).token,
    async blankTab(options: BrowserContextOptions = DESKTOP): Promise<Page> {
      const tab = await newTab(browser, stage.stack.url, options);
      tabs.push(tab);
      return tab.page;
    },
    async open({ token = stage.stack.token, at = "", device = DESKTOP as BrowserContextOptions } = {}): Promise<Page> {
      const page = await stage.blankTab(device);
      await page.goto(`${stage.stack.url}/#token=${token}`);
      await page.getByRole("navigation").waitFor();
      if (at) await page.goto(`${stage.stack.url}/#/${at}`);
      return page;
    },
    /** Like `open` for the owner, but in one tab for each device that lasts for the file. A new tab costs seconds. */
    async visit(device: BrowserContextOptions, at: string): Promise<Page> {
      const page = keptTabs.get(device) ?? (await stage.open({ device, at: "new" }));
      keptTabs.set(device, page);
      await page.goto(`${stage.stack.url}/#/${at}`);
      return page;
    },
    /** What has been decided about an execution's calls, as the audit trail has it. */
    async listDecisions(execution_id: string) {
      const entries = [];
      for await (const entry of stage.stack.client.audit({ execution_id })) if (entry.approval_id) entries.push(entry);
      return entries;
    },
  };

  beforeAll(async () => {
    const starting = [
      startTestStack({ script }).then((it) => (stage.stack = it)),
      startBrowser().then((it) => (browser = it)),
    ];
    await Promise.allSettled(starting);
    await Promise.all(starting);
  });
  afterEach(async () => {
    const used = tabs.splice(0);
    for (const tab of used) {
      if (![...keptTabs.values()].includes(tab.page)) await tab.page.context().close();
      else await tab.page.goto(`${stage.stack.url}/#/new`).then(() => tabs.push(tab));
    }
    await stage.stack.cancelAll();
    expect(used.flatMap(({ faults }) => faults.splice(0))).toEqual([]);
  });
  afterAll(() => Promise.all([browser?.close(), stage.stack?.close()]));
  return stage;
}

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** What axe-core finds on the page as it stands, in both themes, and whether anything is wider than the screen. */
export async function findAccessibilityProblems(page: Page): Promise<string[]> {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(AXE);
  const faults: string[] = await page.evaluate(() =>
    [...document.querySelectorAll("html, main, .scroller, .dock, .details")]
      .filter((element) => element.scrollWidth > element.clientWidth)
      .map((element) => `${element.className || element.tagName} scrolls sideways`),
  );
  for (const [colorScheme, options] of [
    ["dark", { runOnly: ["color-contrast"] }],
    ["light", {}],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    const found: string[] = await page.evaluate(async (options) => {
      const { violations } = await window.axe.run({ ...options, resultTypes: ["violations"] });
      return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
    }, options);
    faults.push(...found.map((fault) => `${colorScheme}: ${fault}`));
  }
  return faults;
}
