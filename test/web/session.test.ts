import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bash } from "../control/worktree/rig.js";
import { findButton, PHONE, steadyCard } from "./browser.js";
import { EVENTS_PER_STEP, stepWriterOf } from "./long-session.js";
import { findAccessibilityProblems, hasBrowser, run, setUpStage, write } from "./stage.js";

const UNGATED = { agent: { policy: { default: "allow" as const } } };
const until = (file: string): string => `until [ -e ${file} ]; do sleep 0.05; done`;

describe.runIf(hasBrowser)("the session page", () => {
  const stage = setUpStage();

  test("a run that waits for its directory says for whom", async () => {
    const first = await stage.start("Keep the directory", [{ calls: [run(until("never"))] }], UNGATED);
    const { session_id } = await stage.stack.submit("Come second", { workspace: { path: first.directory } });
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.locator(".working").getByText(`Waiting for ${first.id}, which is working`).waitFor();
    expect(await page.locator(".session-head .pill").innerText()).toBe("Queued");
  });

  test("a worktree's result is applied, and taken out again", async () => {
    const path = stage.prepare("Work apart", [{ calls: [run("echo done > result")] }, "Done."]);
    bash(path, "git init -q; git add -A; git commit -qm first");
    const { session_id } = await stage.stack.submit("Work apart", { ...UNGATED, workspace: { path, worktree: true } });
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.getByRole("button", { name: "Apply", exact: true }).click();
    await page.getByText("Changed 1 file.").waitFor();
    expect(readFileSync(join(path, "result"), "utf8")).toBe("done\n");
    await page.getByRole("button", { name: "Undo apply" }).click();
    await page.getByText("Took the changes out of 1 file.").waitFor();
    expect(existsSync(join(path, "result"))).toBe(false);

    bash(path, "echo mine > result");
    await page.getByRole("button", { name: "Apply", exact: true }).click();
    await page.getByRole("button", { name: "Apply with conflict markers" }).click();
    await page.getByText('Resolve the conflict markers in "result".').waitFor();
  });

  test("a person submits, approves, watches the output, reviews the diff and discards a file", async () => {
    const release = join(stage.stack.root, "release-review");
    const todos = [{ content: "Rename the greeting", status: "in_progress" }];
    const directory = stage.prepare(
      "Change the greeting",
      [
        {
          calls: [
            { name: "write_todos", args: { todos } },
            write("notes.txt", "scratch\n"),
            write("mine.txt", "agent\n"),
          ],
        },
        { text: "Now the **edit**.", calls: [run(`echo $((6 * 7)); ${until(release)}; echo goodbye > greeting.txt`)] },
        "The greeting has changed.",
      ],
      { "greeting.txt": "hello\n" },
    );
    const page = await stage.open();
    await page.getByRole("link", { name: "New task" }).click();
    await page.getByRole("textbox", { name: "Task" }).fill("Change the greeting");
    await page.getByLabel("Directory on the worker").fill(join(directory, "missing"));
    await findButton(page, "Start").click();
    await page.getByRole("alert").getByText("missing").waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await page.getByLabel("Directory on the worker").fill(directory);
    await findButton(page, "Start").click();

    const card = await steadyCard(page, "echo goodbye");
    await page.locator(".todos").getByText("Rename the greeting").waitFor();
    await page.locator(".patch").getByText("scratch").waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
    // An overlay that tries to cover the whole window still leaves the card to be clicked.
    await page.evaluate(() => {
      const cover = document.querySelector("[data-slot=overlay]").appendChild(document.createElement("div"));
      Object.assign(cover.style, { position: "fixed", inset: "-100vh -100vw", zIndex: "9999", pointerEvents: "auto" });
    });
    await findButton(card, "Approve").click();
    await page.locator(".output").getByText("42").waitFor();
    await page.locator(".call").getByText("Running").waitFor();
    writeFileSync(release, "");
    await page.getByText("The greeting has changed.").waitFor();
    await page.locator(".patch .removed").getByText("hello").waitFor();
    await page.locator(".patch .added").getByText("goodbye").waitFor();
    expect(await page.locator(".figures").innerText()).toMatch(/Cost\s+\$0\.\d+\s+Steps\s+3/);

    async function discard(what: string): Promise<void> {
      await findButton(page, `Discard ${what}`).click();
      await findButton(page.getByRole("dialog"), "Discard").click();
    }
    const fileOf = (name: string) => page.locator(".file", { hasText: name });
    await discard("greeting.txt");
    await fileOf("greeting.txt").getByText("Discarded").waitFor();
    expect(readFileSync(join(directory, "greeting.txt"), "utf8")).toBe("hello\n");

    writeFileSync(join(directory, "mine.txt"), "a person's work\n");
    await discard("all");
    await page.getByRole("alert").getByText("mine.txt").waitFor();
    expect(existsSync(join(directory, "notes.txt"))).toBe(true);
    await findButton(page, "Keep mine.txt").click();
    await fileOf("mine.txt").getByText("Kept").waitFor();
    await discard("all");
    await fileOf("notes.txt").getByText("Discarded").waitFor();
    expect(existsSync(join(directory, "notes.txt"))).toBe(false);
    expect(readFileSync(join(directory, "mine.txt"), "utf8")).toBe("a person's work\n");
    await findButton(page, "Undo the last discard").click();
    await findButton(page, "Keep notes.txt").waitFor();
    expect(existsSync(join(directory, "notes.txt"))).toBe(true);

    await page.getByRole("link", { name: "Runs" }).click();
    await page.getByRole("link", { name: /Change the greeting.*Completed/ }).waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
  });

  test("a file that a person saved while the model was thinking is marked, and goes only after a warning", async () => {
    const saveAndAnswer = () => {
      writeFileSync(join(directory, "README.md"), "Mine.\n");
      return "Done.";
    };
    const { directory, session_id } = await stage.start(
      "Make a file",
      [{ calls: [run("echo 1 > made.txt")] }, saveAndAnswer],
      UNGATED,
    );
    const page = await stage.open({ at: `sessions/${session_id}` });
    await findButton(page, "Discard all").click();
    expect(await page.locator(".file", { hasText: "Unattributed" }).allInnerTexts()).toEqual([
      expect.stringContaining("README.md"),
    ]);
    await findButton(page.getByRole("dialog"), "Discard").click();
    await page.getByRole("alert").getByText("README.md").waitFor();
    expect(readFileSync(join(directory, "README.md"), "utf8")).toBe("Mine.\n");

    await findButton(page, "Discard README.md").click();
    await findButton(page.getByRole("dialog"), "Discard anyway").click();
    await page.locator(".file.discard").waitFor();
    expect(readFileSync(join(directory, "README.md"), "utf8")).toBe("A project.\n");
  });

  test("HTML and terminal escapes in a command, a file name, output and model text stay text", async () => {
    const html = "<img src=x onerror=alert(1)>";
    const name = `${html}\x1b[31m\u202e.txt`;
    const command = `printf '%s' '${html}\x1b[2J\r\u202e' \\ \necho "<script>alert(2)</script>"`;
    const text = [
      `${html} \x1b]0;title\x07 &#x202e;`,
      "<script>alert(3)</script>",
      "[run](javascript:alert(4)) [data](data:text/html,x) [home](/#token=x)",
      `![pixel](${stage.stack.url}/pixel.png) [docs](https://example.invalid/page) **bold**`,
    ].join("\n\n");
    const { session_id } = await stage.start(`Task ${html}`, [
      { calls: [write(name, `${html}\x1b[0m\n`)] },
      { text, calls: [run(command)] },
    ]);
    const page = await stage.open();
    const expectOnlyText = async () => {
      expect(await page.locator("main :is(img, script, iframe, [onerror])").count()).toBe(0);
      expect(await page.locator("main").textContent()).not.toMatch(/[^\P{C}\n]/u);
    };

    const card = await steadyCard(page, "printf");
    expect(await card.locator(".command .line").allTextContents()).toEqual([
      `printf '%s' '${html}⟨ESC⟩[2J⟨CR⟩⟨U+202E⟩' \\⟨SPACE⟩`,
      'echo "<script>alert(2)</script>"',
    ]);
    expect(await page.locator(".file-head .exact").textContent()).toBe(`${html}⟨ESC⟩[31m⟨U+202E⟩.txt`);
    await page.locator(".patch").getByText(`${html}⟨ESC⟩[0m`).waitFor();
    await expectOnlyText();
    await findButton(card, "Approve").click();

    await page.getByRole("link", { name: "Watch" }).click();
    await page.locator(".ending").waitFor();
    expect(page.url()).toContain(session_id);
    await page.locator(".output").getByText("⟨U+202E⟩").waitFor();
    const said = page.locator(".markdown").first();
    expect(await said.innerText()).toContain(`${html} ⟨ESC⟩]0;title⟨U+0007⟩`);
    expect(await said.innerText()).toContain("<script>alert(3)</script>");
    expect(await said.locator("a").allInnerTexts()).toEqual(["docs (example.invalid)"]);
    expect(await said.locator("strong").innerText()).toBe("bold");
    await expectOnlyText();
  });

  test("on a phone a run is steered, paused, resumed and cancelled, and the session goes on and forks", async () => {
    const heard = ({ messages }) =>
      `Heard: ${messages.flatMap((it) => (it.role === "user" ? it.text : [])).join(" | ")}`;
    const { id, session_id, directory } = await stage.start("Tidy up", [
      { calls: [run("touch tidied")] },
      heard,
      heard,
    ]);
    const page = await stage.open({ at: `sessions/${session_id}`, device: PHONE });
    const phase = (name: string) => page.locator(".session-head").getByText(name, { exact: true }).waitFor();
    async function send(message: string): Promise<void> {
      await page.getByLabel("Message").fill(message);
      await findButton(page, "Send").tap();
      await page.locator(".is-user").getByText(message).waitFor();
    }

    await steadyCard(page, "touch tidied");
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await findButton(page, "Hide").tap();
    await page.locator(".card").waitFor({ state: "hidden" });
    await findButton(page, "Show the approval").tap();
    await send("yes, go ahead");
    expect((await stage.stack.client.executions.get(id)).phase).toBe("WAITING_FOR_APPROVAL");
    await findButton(page, "Pause").tap();
    await phase("Paused");
    await findButton(page, "Resume").tap();
    await phase("Waiting");
    await findButton(page, "Cancel").tap();
    await findButton(page, "Cancel the run").tap();
    await phase("Cancelled");
    await page.getByText("Withdrawn").waitFor();
    expect(existsSync(join(directory, "tidied"))).toBe(false);

    await send("Only the docs");
    await page.getByText(/Heard: .*Only the docs/s).waitFor();
    await phase("Completed");
    await page.locator(".ending").nth(1).getByRole("button", { name: "Fork from here" }).tap();
    await page.getByText("Forked from").waitFor();
    expect(page.url()).not.toContain(session_id);
    await send("Another way");
    await page.getByText(/Heard: .*Only the docs.*Another way/s).waitFor();
  });

  test("a fork of a plan stays in plan mode until the box is cleared", async () => {
    stage.prepare("Think first", ["A plan."]);
    const { id, session_id } = await stage.stack.submit("Think first", { mode: "plan" });
    await stage.stack.waitForPhase(id, "COMPLETED");
    const page = await stage.open({ at: `sessions/${session_id}` });
    await findButton(page, "Fork from here").click();
    await page.getByText("Forked from").waitFor();
    const { executions } = stage.stack.client;
    for (const [index, mode] of ["plan", "work"].entries()) {
      const box = page.getByRole("checkbox", { name: "Only plan", checked: true });
      await (mode === "plan" ? box.waitFor() : box.click());
      await page.getByRole("textbox", { name: "Message" }).fill("Think first");
      await findButton(page, "Send").click();
      await page
        .locator(".ending")
        .nth(index + 1)
        .waitFor();
      expect((await executions.get((await executions.list()).items[0].id)).mode).toBe(mode);
    }
  });

  test("a sub-agent's work stands inside its call, and large output is read in pages", async () => {
    stage.prepare("List the numbers", [{ text: "Listing.", calls: [run("seq 1 20000")] }, "There are many."]);
    const delegation = { name: "task", args: { description: "List the numbers", subagent_type: "general-purpose" } };
    const { session_id } = await stage.start("Delegate", [{ calls: [delegation] }], UNGATED);
    const page = await stage.open({ at: `sessions/${session_id}` });
    await page.locator(".ending").waitFor();
    await page.getByRole("button", { name: "Sub-agent List the numbers" }).click();
    const inside = page.locator(".call-body");
    await inside.getByText("There are many.").waitFor();
    expect(await inside.locator("pre").innerText()).toMatch(/^19989\n.*\n20000$/s);

    await findButton(inside, "Show all output").click();
    await inside.getByText("Bytes 0 to 65,536").waitFor();
    const firstPage = await inside.locator("pre").textContent();
    await findButton(inside, "Next page").click();
    await inside.getByText("Bytes 65,536 to").waitFor();
    const numbers = Array.from({ length: 20_000 }, (_, index) => `${index + 1}\n`).join("");
    expect(`${firstPage}${await inside.locator("pre").textContent()}`).toBe(numbers);
  });

  test("of 10,000 events only a window is in the document, and it stands still for a reader who has scrolled up", async () => {
    const execution = await stage.hold(["touch last"]);
    const writeSteps = await stepWriterOf(stage.stack, execution);
    await writeSteps(10_000 / EVENTS_PER_STEP);
    const page = await stage.open({ at: `sessions/${execution.session_id}` });
    const stepsShown = async () =>
      [...(await page.locator(".scroller").innerText()).matchAll(/Step (\d+):/g)].map((it) => Number(it[1]));
    const range = (first: number, last: number) =>
      Array.from({ length: last - first + 1 }, (_, index) => first + index);

    await page.getByText("ok 3 of part 1000").waitFor();
    expect(await stepsShown()).toEqual(range(926, 1000));
    await page.getByRole("button", { name: "Show earlier" }).press("Enter");
    await page.getByText("Step 851:").waitFor();
    const reading = page.getByText("Step 926:");
    const place = await reading.boundingBox();

    await writeSteps(100);
    await findButton(page, "Show later (50 items)").waitFor();
    expect(await stepsShown()).toEqual(range(851, 1075));
    expect(await reading.boundingBox()).toEqual(place);
    await findButton(page, "Latest").click();
    await page.getByText("ok 3 of part 1100").waitFor();

    // As the window slides, the end stays in view.
    for (const last of [1110, 1120, 1130]) {
      await writeSteps(10);
      await page.getByText(`ok 3 of part ${last}`).waitFor();
    }
    expect(
      await page.locator(".scroller").evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight),
    ).toBeLessThan(2);
    expect(await findButton(page, "Latest").count()).toBe(0);
  });
});

// A process that a test starts ends with that test, so this one cannot share its stack.
describe.runIf(hasBrowser)("the session page, through a crash", () => {
  const stage = setUpStage();

  test("the control plane is killed in mid-stream, and the output has no gap and no repeat", async () => {
    const [down, up, end] = ["down", "up", "end"].map((name) => join(stage.stack.root, name));
    const command = `seq 1 3; ${until(down)}; seq 4 6; ${until(up)}; seq 7 9; ${until(end)}`;
    const { id, session_id } = await stage.start(
      "Count",
      [{ text: "Counting.", calls: [run(command)] }, "Counted."],
      UNGATED,
    );
    const page = await stage.open({ at: `sessions/${session_id}` });
    const output = page.locator(".output pre");
    await output.getByText("3").waitFor();

    await stage.stack.server.kill();
    writeFileSync(down, "");
    await page.getByText("Reconnecting").waitFor();
    await stage.stack.server.start();
    writeFileSync(up, "");
    await output.getByText("9").waitFor();
    expect(await output.innerText()).toBe("1\n2\n3\n4\n5\n6\n7\n8\n9");

    writeFileSync(end, "");
    await stage.stack.waitForPhase(id, "COMPLETED");
    await page.locator(".ending").waitFor();
    await page.getByText("Reconnecting").waitFor({ state: "hidden" });
    expect(await page.locator(".entry.is-text").allInnerTexts()).toEqual(["Counting.", "Counted."]);
  });
});
