import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { saying } from "../extensions/fixtures.js";
import { GIT_ENVIRONMENT } from "../workspace/sample.js";
import { DESKTOP, findButton, PHONE } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, run, setUpStage, write } from "./stage.js";

const UNGATED = { agent: { policy: { default: "allow" as const } } };

const commitAll = (cwd: string) =>
  execFileSync("sh", ["-c", "git init -q && git add . && git commit -qm start"], { cwd, env: GIT_ENVIRONMENT });

/** The next POST to this address is carried out, and its reply never comes. */
async function loseReply(page: Page, url: string): Promise<void> {
  let isLost = false;
  await page.route(url, async (route) => {
    if (isLost || route.request().method() !== "POST") return route.fallback();
    isLost = true;
    await route.fetch();
    await route.abort();
  });
}

describe.runIf(hasBrowser)("giving tasks and reading sessions", () => {
  const stage = setUpStage();

  describe.for([
    ["a desktop", DESKTOP],
    ["a phone", PHONE],
  ] as const)("on %s", ([, device]) => {
    test("a task and its follow-ups are kept with their choices, and sent once though replies are lost", async () => {
      const { executions, sessions } = stage.stack.client;
      const task = `Look around ${randomUUID()}`;
      const directory = stage.prepare(task, ["Looked.", { calls: [run("touch built")] }]);
      commitAll(directory);
      const page = await stage.open({ at: "new", device });
      /** Presses the button, loses the reply, reloads, and presses again. */
      async function sendTwice(button: string, url: string): Promise<void> {
        await loseReply(page, url);
        await findButton(page, button).click();
        await page.locator("form").getByRole("alert").waitFor();
        await page.reload();
        await findButton(page, button).dblclick();
      }

      await page.getByRole("textbox", { name: "Task" }).fill(task);
      await page.getByLabel("Directory on the worker").fill(directory);
      await page.getByLabel("Work in a new worktree").check();
      await page.getByLabel("Model").fill("anthropic:claude-haiku-4-5");
      await page.getByLabel("Preset").selectOption("read-only");
      await page.getByLabel("Only plan").check();
      await page.getByRole("link", { name: "Runs" }).click();
      await page.goBack();
      expect(await page.getByRole("textbox", { name: "Task" }).inputValue()).toBe(task);
      expect(await findAccessibilityProblems(page)).toEqual([]);
      await sendTwice("Start", "**/v1/executions");
      await page.locator(".ending").waitFor();
      const started = (await executions.list()).items.filter(({ title }) => title === task);
      expect(started).toMatchObject([{ workspace: { worktree: { source: directory } } }]);
      const [{ session_id }] = started;
      expect(await sessions.get(session_id)).toMatchObject({
        model: "anthropic:claude-haiku-4-5",
        preset: "read-only",
        mode: "plan",
      });

      const box = page.getByRole("textbox", { name: "Message", exact: true });
      const isEmpty = () => expect.poll(() => box.inputValue(), { timeout: 60_000 }).toBe("");
      const composer = page.locator(".composer");
      await composer.getByText("claude-haiku-4-5 · read-only").click();
      await composer.getByLabel("Model").fill("anthropic:claude-sonnet-5-5");
      await composer.getByLabel("Preset").selectOption("ask");
      await composer.getByLabel("Only plan").uncheck();
      await box.fill("Now build");
      expect(await findAccessibilityProblems(page)).toEqual([]);
      await sendTwice("Send", "**/v1/executions");
      await isEmpty();
      expect(await sessions.get(session_id)).toMatchObject({
        model: "anthropic:claude-sonnet-5-5",
        preset: "ask",
        mode: "work",
      });

      await page.locator(".card").waitFor();
      await box.fill("Carefully");
      await sendTwice("Send", "**/messages");
      await isEmpty();
      await findButton(page, "Pause").dblclick();
      await page.locator(".session-head").getByText("Paused").waitFor();
      await box.fill("That is all");
      await findButton(page, "Send").click();
      await page.locator(".is-user").getByText("That is all").waitFor();
      expect(await page.locator(".is-user .prose").allInnerTexts()).toEqual([
        task,
        "Now build",
        "Carefully",
        "That is all",
      ]);
      expect((await executions.list({ session_id })).items.map(({ phase }) => phase)).toEqual(["PAUSED", "COMPLETED"]);
    });

    test("output has its colours, a table keeps its words, and a fork and each run have their own view", async () => {
      const colours = String.raw`for b in 49 41 42 43 44 45 46 47; do for f in 30 31 32 33 34 35 36 37 90; do printf '\033[%s;%sm%s' $b $f $f; done; printf '\033[0m\n'; done`;
      const command = String.raw`${colours}; printf '10%%\r\033[K\033[32m<b>100%%\033[0m\n'; sleep 600`;
      const row = (cell: string) => `|${` ${cell} |`.repeat(8)}`;
      const table = [row("Responsibility"), row("---"), row("`--no-internationalization`")].join("\n");
      const task = `Paint ${randomUUID()}`;
      const { id, session_id } = await stage.start(task, [{ calls: [run(command)] }, table], UNGATED);
      const page = await stage.open({ at: `sessions/${session_id}`, device });
      await page.locator(".output .ansi-green").getByText("<b>100%").waitFor();
      expect(await page.locator(".output pre").innerText()).toMatch(/3790\n<b>100%$/);
      await findButton(page, "Interrupt").click();
      await page.locator(".ending").waitFor();
      const countLines = (cells: Element[]) =>
        cells.map((cell) => {
          const range = document.createRange();
          range.selectNodeContents(cell);
          return range.getClientRects().length;
        });
      expect(await page.locator("th, td code").evaluateAll(countLines)).toEqual(Array(16).fill(1));
      expect(await findAccessibilityProblems(page)).toEqual([]);

      const { executions } = stage.stack.client;
      const later = await executions.create({ session_id, message: "Afterwards" });
      await stage.stack.waitForPhase(later.id, "COMPLETED");
      const messages = page.locator(".is-user .prose");
      await page.getByLabel("Run", { exact: true }).selectOption(later.id);
      await page.reload();
      await messages.getByText("Afterwards").waitFor();
      expect(await messages.allInnerTexts()).toEqual(["Afterwards"]);
      expect(await findAccessibilityProblems(page)).toEqual([]);

      const fork = await executions.fork(id);
      await page.goto(`${stage.stack.url}/#/sessions/${fork.session_id}`);
      await page.locator(".fork-note").waitFor();
      await page.getByRole("textbox", { name: "Message" }).fill("Another way");
      await findButton(page, "Send").click();
      await page.locator(".ending").nth(1).getByRole("button", { name: "Fork from here" }).click();
      await page.locator(".fork-note").getByRole("link", { name: "Another way" }).waitFor();
      await messages.getByText("Another way").waitFor();
      expect(await messages.allInnerTexts()).toEqual([task, "Another way"]);
      expect(await findAccessibilityProblems(page)).toEqual([]);
    });

    test("a double-click on an extension's Stop leaves it stopped", async () => {
      const { id, define, activate } = saying("one", { id: `tools.w${device.viewport.width}` });
      const steps = [{ calls: [define] }, { calls: [activate] }];
      const execution = await stage.start(`Extend ${randomUUID()}`, steps, { agent: { extensions: true } });
      await stage.stack.decide((await stage.stack.waitForApprovals(execution.id))[0]);
      await stage.stack.waitForPhase(execution.id, "COMPLETED");
      const page = await stage.open({ at: "extensions", device });
      const sent: string[] = [];
      page.on("request", (request) => request.method() === "POST" && sent.push(request.url()));
      await findButton(page, "Stop").dblclick({ delay: 100 });
      await findButton(page.getByRole("region", { name: id }), "Start").click({ trial: true });
      expect(await findAccessibilityProblems(page)).toEqual([]);
      expect(sent).toEqual([expect.stringMatching(/\/stop$/)]);
    });

    test("safe mode goes on once, for a double-click and for a key pressed twice", async () => {
      const page = await stage.open({ at: "extensions", device });
      const sent: unknown[] = [];
      page.on("request", (request) => request.method() === "PUT" && sent.push(request.postDataJSON()));
      await findButton(page, "Turn all off").dblclick({ delay: 100 });
      await page.getByText("Safe mode is on").waitFor();
      expect(await findAccessibilityProblems(page)).toEqual([]);
      await page.clock.install();
      await page.clock.pauseAt(Date.now() + 60_000);
      await findButton(page, "Leave safe mode").click();
      await expect
        .poll(async () => (await stage.stack.client.extensions.safeMode()).on, { timeout: 60_000 })
        .toBe(false);
      await page.keyboard.press("Enter");
      await page.clock.resume();
      await findButton(page, "Turn all off").click({ trial: true });
      expect(sent).toEqual([{ on: true }, { on: false }]);
    });
  });

  test("a follow-up goes on in one new worktree, though it is refused at first, and leaves the directory alone", async () => {
    const task = `Plan it ${randomUUID()}`;
    const path = stage.prepare(task, ["A plan.", { calls: [write("built.txt", "1\n")] }]);
    commitAll(path);
    const { id, session_id } = await stage.stack.submit(task, { workspace: { path } });
    await stage.stack.waitForPhase(id, "COMPLETED");
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.locator(".composer summary").click();
    await page.getByLabel("Go on in a new worktree").check();
    await page.getByRole("textbox", { name: "Message" }).fill("Build it");
    const forks = new Set<string>();
    page.on("request", (it) => it.method() === "POST" && it.postData() && forks.add(it.postDataJSON().session_id));
    for (const model of ["nobody:nothing", ""]) {
      await page.getByLabel("Model").fill(model);
      await findButton(page, "Send").click();
      if (model) await page.locator("form").getByRole("alert").waitFor();
    }
    await page.locator(".ending").nth(1).waitFor();
    expect(await page.locator(".is-user .prose").allInnerTexts()).toEqual([task, "Build it"]);
    expect(forks.size).toBe(1);
    expect(existsSync(join(path, "built.txt"))).toBe(false);
    const { executions } = stage.stack.client;
    const [built] = (await executions.list()).items;
    expect((await executions.apply(built.id)).files).toEqual([{ path: "built.txt", kind: "added" }]);
    await expect(executions.fork(built.id, { worktree: true })).rejects.toThrow("a workspace of its own");
  });

  test("a sleeping run shows its files and its background output, and its wait and command can be stopped", async () => {
    const serve = { name: "execute", args: { command: "echo serving; sleep 600", background: true } };
    const wait = { calls: [{ name: "wait", args: { seconds: 600 } }] };
    const long = run(String.raw`seq 9000; printf '\033[31mfailed\n'`);
    let release: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    const first = () => held.then(() => ({ calls: [write("made.txt", "1\n"), long, serve] }));
    const { session_id } = await stage.start(`Serve ${randomUUID()}`, [first, wait, wait], UNGATED);
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.getByText("No file has changed yet").waitFor();
    release();
    const server = page.locator(".call", { hasText: "sleep 600" });
    await page.locator(".output .ansi-red").getByText("failed").waitFor();
    await server.locator(".output").getByText("serving").waitFor();
    await server.getByText("In the background").waitFor();
    await page.locator(".file", { hasText: "made.txt" }).waitFor();

    await findButton(page, "Stop waiting").click();
    await page.locator(".call", { hasText: "Wait up to" }).nth(1).getByText("Running").waitFor();
    await findButton(server, "Interrupt").click();
    await server.getByText("Stopped", { exact: true }).waitFor();
    await page.locator(".ending").waitFor();
  });

  test("a message that was meant for plan mode does not steer a run that began meanwhile", async () => {
    const { executions, sessions } = stage.stack.client;
    const { id, session_id } = await stage.start(`Greet ${randomUUID()}`, ["Hello.", { calls: [run("touch a")] }]);
    await stage.stack.waitForPhase(id, "COMPLETED");
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.getByLabel("Only plan").check();
    await page.getByRole("textbox", { name: "Message" }).fill("Drop the tables");
    const other = await executions.create({ session_id, message: "From elsewhere" });
    await page.locator(".card").waitFor();
    await findButton(page, "Send").click();
    await page.getByRole("link", { name: "Drop the tables", exact: true }).click();
    await page.getByRole("heading", { name: "Drop the tables", exact: true }).waitFor();
    await findButton(page, "Cancel").click();
    await findButton(page, "Cancel the run").click();
    const [queued] = (await executions.list({ session_id })).items;
    expect((await stage.stack.waitForPhase(queued.id, "CANCELLED")).mode).toBe("plan");
    expect((await executions.get(other.id)).phase).toBe("WAITING_FOR_APPROVAL");

    await executions.cancel(other.id);
    await stage.stack.waitForPhase(other.id, "CANCELLED");
    await sessions.delete(session_id);
    await page.locator("main.page").getByRole("alert").waitFor();
  });
});
