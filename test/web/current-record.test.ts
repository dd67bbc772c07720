// The inbox and the lists show the server's current record, and each of their views has an address.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { LIMITS } from "../../src/domain/limits.js";
import { waitFor } from "../support/index.js";
import { DESKTOP, findButton, PHONE, steadyCard } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, run, setUpStage, write } from "./stage.js";

const receipt = (page: Page, words: string | RegExp, tone: string) =>
  page.locator(`.receipt .verdict.${tone}`, { hasText: words }).waitFor();

describe.runIf(hasBrowser)("the page", () => {
  const stage = setUpStage();
  async function expectAccessible(page: Page): Promise<void> {
    expect(await findAccessibilityProblems(page)).toEqual([]);
  }

  const onBothDevices = (at: string, check: (page: Page) => Promise<void>) =>
    Promise.all(
      [DESKTOP, PHONE].map(async (device) => {
        const page = await stage.visit(device, at);
        await check(page);
        return page;
      }),
    );
  /** The view is made anew, from its address alone. */
  async function leaveAndReturn(page: Page): Promise<void> {
    const address = page.url();
    await page.goto(`${stage.stack.url}/#/new`);
    await page.getByRole("heading", { name: "New task" }).waitFor();
    await page.goto(address);
  }

  describe.each([
    ["on a desktop", DESKTOP],
    ["at 375 px", PHONE],
  ])("%s", (_, device) => {
    test("an edit outlasts a reload, waits for the rest of its batch, and is recorded beside the original", async () => {
      const { id, session_id, offers } = await stage.hold(["touch asked", "touch other"]);
      const page = await stage.visit(device, `inbox/${offers[0].id}`);
      await findButton(await steadyCard(page, "touch asked"), "Edit").click();
      await page.getByRole("textbox", { name: "Command" }).fill("touch edited");
      await page.getByLabel("Note for the agent").fill("a better name");
      await page.getByRole("link", { name: "Runs" }).click();
      await page.goBack();
      await page.reload();
      await findButton(await steadyCard(page, "touch asked"), "Approve as edited").click();
      await receipt(page, "Edited and approved by you. It has not run yet. Waiting for a decision on 1 other", "plain");
      expect(await page.locator(".receipt").evaluate((line) => line.scrollHeight - line.clientHeight)).toBe(0);

      await page.goto(`${stage.stack.url}/#/inbox/${offers[0].id}`);
      const card = page.getByRole("article");
      await card.getByText("a better name").waitFor();
      expect(await card.innerText()).toMatch(/as edited\s+touch edited\s+The agent asked for\s+touch asked/);
      expect(await card.getByRole("button").allInnerTexts()).toEqual(["Next"]);
      await stage.stack.decide(offers[1], "skip");
      await card.locator(".verdict.good", { hasText: "It ran." }).waitFor();
      await expectAccessible(page);

      await page.goto(`${stage.stack.url}/#/sessions/${session_id}`);
      await page.locator(".verdicts", { hasText: /Edited and approved by owner.*asked for touch asked/ }).waitFor();
      expect((await stage.listDecisions(id))[0].details).toMatchObject({
        args: { command: "touch asked" },
        edited_args: { command: "touch edited" },
      });
    });

    test("a call that is asked again shows the files that it now binds, and its old link leads there", async () => {
      const steps = [{ calls: [write("deploy.sh", "echo old\n")] }, { calls: [run("sh deploy.sh")] }];
      const { id, directory } = await stage.start(`Deploy ${randomUUID()}`, steps);
      const [first] = await stage.stack.waitForApprovals(id);
      const page = await stage.visit(device, `inbox/${first.id}`);
      await page.locator(".patch").getByText("echo old").waitFor();
      writeFileSync(join(directory, "deploy.sh"), "echo new\n");
      await findButton(await steadyCard(page, "sh deploy.sh"), "Approve").click();

      await page.locator(".patch").getByText("echo new").waitFor();
      expect(await page.getByText("echo old").count()).toBe(0);
      await receipt(page, "It had to be asked again", "plain");
      await expectAccessible(page);

      await page.goto(`${stage.stack.url}/#/inbox/${first.id}`);
      await page.getByRole("link", { name: "Open the newer approval" }).click();
      await findButton(page, "Approve").waitFor();
      expect(page.url()).toContain((await stage.stack.waitForApprovals(id))[0].id);
    });

    test("a lost request and a lost reply are told apart, and each vote is counted", async () => {
      const { directory, offers } = await stage.hold(["echo once >> log"], { agent: { policy: { approvers: 2 } } });
      const page = await stage.visit(device, `inbox/${offers[0].id}`);
      await page.route("**/decision", (route) => route.abort(), { times: 1 });
      await findButton(await steadyCard(page, "echo once"), "Approve").click();
      await page.getByText("The server has no record of your decision").waitFor();

      await page.route("**/decision", (route) => route.fetch().then(() => route.abort()), { times: 1 });
      await findButton(await steadyCard(page, "echo once"), "Approve").click();
      await receipt(page, "Approved by you. It needs 1 more approver.", "plain");
      await page.getByText("1 of 2: owner").waitFor();
      expect(await page.getByRole("alert").count()).toBe(0);
      await expectAccessible(page);

      const name = `voter-${device.viewport.width}`;
      const second = createClient({ url: stage.stack.url, token: await stage.createToken(name, "approver") });
      await second.approvals.decide(offers[0].id, { action: "approve", binding: offers[0].binding });
      await page.getByText(`2 of 2: owner, ${name}`).waitFor();
      await receipt(page, `Approved by you and ${name}. It ran.`, "good");
      expect(readFileSync(join(directory, "log"), "utf8")).toBe("once\n");
    });
  });

  test("runs and calls are searched from the address, name their repository and branch, and follow", async () => {
    const branch = "feature/a-branch-whose-name-is-too-long-for-one-line";
    const path = stage.prepare("Größe ändern", [{ calls: [run("touch sized")] }]);
    execFileSync("git", ["init", "--quiet", `--initial-branch=${branch}`, path]);
    const { id } = await stage.stack.submit("Größe ändern", { workspace: { path } });
    await Promise.all([stage.stack.waitForApprovals(id), stage.hold(["touch x"])]);
    const pages = await onBothDevices("inbox", async (page) => {
      await page.getByRole("searchbox").pressSequentially("ändern GRÖSSE");
      await page.getByText("1 matching call").waitFor();
      await page.getByRole("article").getByText(branch).waitFor();
      expect(await page.getByRole("searchbox").evaluate((box) => box === document.activeElement)).toBe(true);

      await page.getByRole("link", { name: "Runs" }).click();
      await findButton(page, "Waiting").click();
      await findButton(page, "Filters").click();
      const rows = page.locator(".runs li");
      await rows.getByText(branch).waitFor();
      await page.getByLabel("Branch").fill("feat");
      await page.getByText("No run matches").waitFor();
      expect(await page.locator(`datalist option[value="${branch}"]`).count()).toBe(1);
      await page.getByLabel("Branch").fill(branch);
      await page.getByLabel("From").fill("2020-01-01");
      await page.waitForURL(({ hash }) =>
        ["state=waiting", "for-one-line", "since=2020"].every((it) => hash.includes(it)),
      );
      await leaveAndReturn(page);
      await rows.getByText("Größe ändern").waitFor();
      expect(await rows.allInnerTexts()).toEqual([expect.stringContaining(branch)]);
      await expectAccessible(page);
    });
    await stage.stack.client.executions.cancel(id);
    for (const page of pages) await page.getByText("No run matches").waitFor();
  });

  test("Failed holds every run that did not succeed, and a wrong key says what to do here", async () => {
    const looks = { calls: [{ name: "ls", args: {} }] };
    const runs = await Promise.all([
      stage.start("Sample: wrong key", [{ error: { status: 401, message: "invalid x-api-key" } }]),
      stage.start("Sample: limit", [looks, looks], { agent: { limits: { max_steps: 1 } } }),
      stage.start("Sample: cancelled", [{ calls: [run("touch never")] }]),
      stage.start("Sample: fine", []),
    ]);
    await stage.stack.client.executions.cancel(runs[2].id);
    await stage.stack.waitForPhase(runs[3].id, "COMPLETED");
    await onBothDevices("runs?q=sample", async (page) => {
      await findButton(page, "Failed").click();
      const states = async () => (await page.locator(".runs .phase").allInnerTexts()).sort().join();
      await waitFor("the three runs", async () => (await states()) === "Cancelled,Failed,Hit a limit");
      await page.getByText("Sample: wrong key").click();
      await page.getByRole("alert").getByText("uses the worker's key").waitFor();
      await expectAccessible(page);
    });

    await stage.stack.submit("A follow-up", { session_id: runs[3].session_id });
    const page = await stage.visit(DESKTOP, "runs");
    await page.getByText("A follow-up").waitFor();
    expect(await page.getByRole("link", { name: "Sample: fine" }).getAttribute("href")).toContain(runs[3].id);
  });

  test("a link opens a call past the first page and no other, and a later page follows", async () => {
    await onBothDevices("inbox/apr_0000", async (page) => {
      await page.getByText("This link opens no approval").waitFor();
      await expectAccessible(page);
    });
    const commands = Array.from({ length: LIMITS.inbox.approvals + 1 }, (_, index) => `touch file-${index}.txt`);
    const last = (await stage.hold(commands)).offers.at(-1);
    const findRow = (page: Page) => page.locator(".queue li", { hasText: last.args.command });
    const pages = await onBothDevices("inbox/apr_0000", async (page) => {
      await page.getByText("Over 100 calls").waitFor();
      expect(await page.locator(".card").count()).toBe(0);
      await page.goto(`${stage.stack.url}/#/inbox/${last.id}`);
      await page.locator(".card .whole-call", { hasText: last.args.command }).waitFor();
      await page.getByText("Newer", { exact: true }).click();
      await page.waitForURL(/pages=/);
      await leaveAndReturn(page);
      await findRow(page).waitFor();
    });
    await stage.stack.decide(last, "skip");
    for (const page of pages) await findRow(page).waitFor({ state: "detached" });
  });

  test("the desktop is told the result of a run that ends, however many were started since", async () => {
    const { offers } = await stage.hold(["touch last"]);
    await stage.stack.waitForPhase((await stage.start("A later task", [])).id, "COMPLETED");
    const page = await stage.blankTab();
    // With pages of one, the waiting run is not among the latest.
    await page.route(/person=/, (route) => route.continue({ url: `${route.request().url()}&limit=1` }));
    await page.context().grantPermissions(["notifications"]);
    await page.addInitScript(() => {
      document.hasFocus = () => false;
      window.told = [];
      window.Notification = class extends Notification {
        constructor(title, options) {
          super(title, options);
          window.told.push(`${title} / ${options.body}`);
        }
      };
    });
    await Promise.all([page.waitForResponse(/phase=/), page.goto(`${stage.stack.url}/#token=${stage.stack.token}`)]);
    await stage.stack.decide(offers[0]);
    const told = () => page.evaluate(() => window.told.filter((it) => it.startsWith("Completed")));
    await waitFor("the notice", async () => (await told()).length > 0);
    expect(await told()).toEqual([expect.stringMatching(/^Completed: Task .* \/ Done\.$/)]);
  });
});
