// The inbox and the lists show the server's current record, and each of their views has an address.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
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

  describe.each([
    ["on a desktop", DESKTOP],
    ["at 375 px", PHONE],
  ])("%s", (_, device) => {
    test("a call that is asked again shows the files that it now binds, and its old link leads there", async () => {
      const steps = [{ calls: [write("deploy.sh", "echo old\n")] }, { calls: [run("sh deploy.sh")] }];
      const { id, directory } = await stage.start(`Deploy ${randomUUID()}`, steps);
      const [first] = await stage.stack.waitForApprovals(id);
      const page = await stage.open({ device });
      await page.locator(".patch").getByText("echo old").waitFor();
      writeFileSync(join(directory, "deploy.sh"), "echo new\n");
      await findButton(await steadyCard(page, "sh deploy.sh"), "Approve").click();

      await page.locator(".patch").getByText("echo new").waitFor();
      expect(await page.getByText("echo old").count()).toBe(0);
      await receipt(page, "It had to be asked again", "plain");
      await expectAccessible(page);

      await page.goto(`${stage.stack.url}/#/inbox/${first.id}`);
      await page.getByRole("link", { name: "Open the newer approval" }).click();
      await steadyCard(page, "sh deploy.sh");
      expect(page.url()).toContain((await stage.stack.waitForApprovals(id))[0].id);
    });

    test("an edit outlasts a reload, waits for the rest of its batch, and is recorded beside the original", async () => {
      const { id, session_id, offers } = await stage.hold(["touch asked", "touch other"]);
      const page = await stage.open({ device });
      await findButton(await steadyCard(page, "touch asked"), "Edit").click();
      await page.getByRole("textbox", { name: "Command" }).fill("touch edited");
      await page.getByLabel("Note for the agent").fill("a better name");
      await page.getByRole("link", { name: "Runs" }).click();
      await page.goBack();
      await page.reload();
      await findButton(await steadyCard(page, "touch asked"), "Approve as edited").click();
      await receipt(page, "Edited and approved by you. It has not run yet. Waiting for a decision on 1 other", "plain");
      await expectAccessible(page);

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

    test("a lost request and a lost reply are told apart, and each vote is counted", async () => {
      const { directory, offers } = await stage.hold(["echo once >> log"], { agent: { policy: { approvers: 2 } } });
      const name = `voter-${device.viewport.width}`;
      const page = await stage.open({ device, token: await stage.createToken(name, "approver") });
      await page.route("**/decision", (route) => route.abort(), { times: 1 });
      await findButton(await steadyCard(page, "echo once"), "Approve").click();
      await page.getByText("The server has no record of your decision").waitFor();

      await page.route("**/decision", (route) => route.fetch().then(() => route.abort()), { times: 1 });
      await findButton(await steadyCard(page, "echo once"), "Approve").click();
      await receipt(page, "Approved by you. It needs 1 more approver.", "plain");
      await page.getByText(`1 of 2: ${name}`).waitFor();
      expect(await page.getByRole("alert").count()).toBe(0);
      await expectAccessible(page);

      await stage.stack.decide(offers[0]);
      await page.getByText(`2 of 2: ${name}, owner`).waitFor();
      await receipt(page, "Approved by you and owner. It ran.", "good");
      expect(readFileSync(join(directory, "log"), "utf8")).toBe("once\n");
    });

    test("runs and calls are searched from the address, name their repository and branch, and follow", async () => {
      const branch = `feature/a-branch-whose-name-is-too-long-for-one-line-${device.viewport.width}`;
      const task = `Größe ändern ${device.viewport.width}`;
      const path = stage.prepare(task, [{ calls: [run("touch sized")] }]);
      execFileSync("git", ["init", "--quiet", `--initial-branch=${branch}`, path]);
      const [{ id }] = await Promise.all([stage.stack.submit(task, { workspace: { path } }), stage.hold(["touch x"])]);
      const page = await stage.open({ device });
      await page.getByRole("searchbox").pressSequentially("GRÖSSE");
      await page.getByText("1 matching call").waitFor();
      await page.getByRole("article").getByText(branch).waitFor();
      expect(await page.getByRole("searchbox").evaluate((box) => box === document.activeElement)).toBe(true);
      await expectAccessible(page);

      await page.getByRole("link", { name: "Runs" }).click();
      await findButton(page, "Waiting").click();
      await findButton(page, "Filters").click();
      await page.getByLabel("Branch").fill(branch);
      await page.getByLabel("From").fill("2020-01-01");
      await page.waitForURL(({ hash }) => ["state=waiting", "branch=", "since=2020"].every((it) => hash.includes(it)));
      await page.reload();
      const rows = page.locator(".runs li");
      await rows.getByText(task).waitFor();
      expect(await rows.allInnerTexts()).toEqual([expect.stringContaining(branch)]);
      await expectAccessible(page);
      await stage.stack.client.executions.cancel(id);
      await page.getByText("No run matches").waitFor();
    });

    test("Failed holds every run that did not succeed, and a wrong key says what to do here", async () => {
      const mark = randomUUID().slice(0, 8);
      const looks = { calls: [{ name: "ls", args: {} }] };
      const runs = await Promise.all([
        stage.start(`Wrong key ${mark}`, [{ error: { status: 401, message: "invalid x-api-key" } }]),
        stage.start(`Limit ${mark}`, [looks, looks], { agent: { limits: { max_steps: 1 } } }),
        stage.start(`Cancelled ${mark}`, [{ calls: [run("touch never")] }]),
        stage.start(`Fine ${mark}`, []),
      ]);
      await stage.stack.client.executions.cancel(runs[2].id);
      await stage.stack.waitForPhase(runs[3].id, "COMPLETED");
      const page = await stage.open({ device, at: `runs?q=${mark}` });
      await findButton(page, "Failed").click();
      const states = async () => (await page.locator(".runs .phase").allInnerTexts()).sort().join();
      await waitFor("the three runs", async () => (await states()) === "Cancelled,Failed,Hit a limit");

      await page.getByText(`Wrong key ${mark}`).click();
      await page.getByRole("alert").getByText("uses the worker's key").waitFor();
      await expectAccessible(page);
    });
  });

  test("a link opens a call past the first page and no other, and a later page follows", async () => {
    const commands = Array.from({ length: LIMITS.inbox.approvals + 2 }, (_, index) => `touch file-${index}.txt`);
    const { offers } = await stage.hold(commands);
    for (const device of [DESKTOP, PHONE]) {
      const last = offers.pop();
      const page = await stage.open({ device, at: "inbox/apr_0000" });
      await page.getByText("This link opens no approval").waitFor();
      expect(await page.getByRole("article").count()).toBe(0);
      await expectAccessible(page);

      await page.goto(`${stage.stack.url}/#/inbox/${last.id}`);
      await steadyCard(page, last.args.command);
      await findButton(page, "Newer").click();
      const row = page.locator(".queue li", { hasText: last.args.command });
      await page.waitForURL(/pages=/);
      await page.reload();
      await row.waitFor();
      await stage.stack.decide(last, "skip");
      await row.waitFor({ state: "detached" });
    }
  });

  test("the desktop is told the result of a run that ends while the person is elsewhere", async () => {
    const { offers } = await stage.hold(["touch last"]);
    const page = await stage.blankTab();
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
    await Promise.all([page.waitForResponse(/person=/), page.goto(`${stage.stack.url}/#token=${stage.stack.token}`)]);
    await stage.stack.decide(offers[0]);
    const told = () => page.evaluate(() => window.told.filter((it) => it.startsWith("Completed")));
    await waitFor("the notice", async () => (await told()).length > 0);
    expect(await told()).toEqual([expect.stringMatching(/^Completed: Task .* \/ Done\.$/)]);
  });
});
