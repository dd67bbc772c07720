import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { processesIn, waitFor } from "../support/index.js";
import { DESKTOP, findButton, PHONE, steadyCard } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, run, setUpStage } from "./stage.js";

describe.runIf(hasBrowser)("the inbox", () => {
  const stage = setUpStage();

  test("a token leaves the address at once, a wrong one is asked for again, and a revoked one signs out", async () => {
    const { id, token } = await stage.stack.client.tokens.create({ name: "viewer-1", role: "viewer" });
    const { session_id } = await stage.hold(["touch seen"]);
    const page = await stage.blankTab();
    await page.goto(`${stage.stack.url}/#token=wrong`);
    await page.getByRole("alert").getByText("not valid").waitFor();
    expect(page.url()).toBe(`${stage.stack.url}/`);
    expect(await findAccessibilityProblems(page)).toEqual([]);

    await page.getByLabel("Token").fill(` ${token} `);
    await page.keyboard.press("Enter");
    await page.getByText("Deciding takes the approver role").waitFor();
    await page.goto(`${stage.stack.url}/#/sessions/${session_id}`);
    await page.reload();
    await page.getByText("I need these.").waitFor();
    await page.getByText("Deciding takes the approver role").waitFor();
    expect(await page.getByRole("main").locator("button:visible, textarea").allInnerTexts()).toEqual(["Hide"]);
    expect(await page.getByRole("link", { name: "New task" }).count()).toBe(0);
    expect(await page.evaluate(() => localStorage.length)).toBe(0);

    await stage.stack.client.tokens.revoke(id);
    await page.getByLabel("Token").waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test("every decision can be made with the keyboard alone", async () => {
    const commands = [
      "touch one",
      "touch two",
      "touch three",
      "touch four",
      "npm --version",
      "touch six",
      "touch seven",
    ];
    const { id, directory } = await stage.hold(commands);
    const page = await stage.open();
    async function press(command: string, ...keys: string[]): Promise<void> {
      await steadyCard(page, command);
      for (const key of keys) await page.keyboard.press(key);
    }

    const card = await steadyCard(page, "touch one");
    expect(await card.innerText()).toMatch(new RegExp(`${directory}[^]*I need these.[^]*No rule allows`));
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await press("touch one", "j");
    // The list is read again before the reply to this decision arrives, and the next card must still be the third.
    await page.route(
      "**/decision",
      async (route) => {
        const response = await route.fetch();
        await page.locator(".queue").getByText("touch two").waitFor({ state: "detached" });
        await route.fulfill({ response });
      },
      { times: 1 },
    );
    await press("touch two", "s");
    await press("touch three", "k");
    await press("touch one", "y");
    await press("touch three", "e");
    await page.getByRole("textbox", { name: "Command" }).fill("touch edited");
    await page.keyboard.press("Control+Enter");
    await press("touch four", "r");
    await page.getByLabel("Reason").pressSequentially("yes, skip, any key");
    await page.keyboard.press("Enter");
    await press("npm --version", "w");
    await page.locator(".step").press("Enter");
    await press("touch six", "a");
    await page.locator(".step").press("Enter");

    await page.getByText("Nothing is waiting").waitFor();
    await stage.stack.waitForPhase(id, "COMPLETED");
    const made = ["one", "two", "three", "edited", "four", "six", "seven"].filter((it) =>
      existsSync(join(directory, it)),
    );
    expect(made).toEqual(["one", "edited", "six", "seven"]);
    const rejection = (await stage.listDecisions(id)).find(({ action }) => action === "reject");
    expect(rejection?.details.comment).toBe("yes, skip, any key");
    expect((await stage.stack.client.rules.list()).items).toHaveLength(1);
  });

  test("at 375 px a changed workspace and an unknown outcome read differently, and are decided by touch", async () => {
    const command = `echo once >> effects; until [ -e ${"release".repeat(12)} ]; do sleep 0.1; done`;
    const { id, directory } = await stage.start("Deploy it", [{ calls: [run(command)] }], {
      agent: { policy: { approval_ttl_seconds: 3600 } },
    });
    const page = await stage.open({ device: PHONE });
    await page.getByText(/in (59m|1h)/).waitFor();
    await page.locator("nav .count").waitFor();
    await page.evaluate(() => document.fonts.ready);
    expect(await page.getByRole("navigation").evaluate((nav) => nav.scrollWidth - nav.clientWidth)).toBe(0);
    writeFileSync(join(directory, "edited-meanwhile.txt"), "");
    await findButton(await steadyCard(page, "echo once"), "Approve").tap();

    const changed = page.getByRole("article", { name: "Files changed. Still run this command?" });
    await changed.getByText("edited-meanwhile.txt").waitFor();
    await findButton(changed, "Accept drift").tap();
    await steadyCard(page, "echo once");
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await findButton(changed, "Approve and accept drift").tap();

    await waitFor("the command to start", () => existsSync(join(directory, "effects")));
    for (const pattern of [/supervisor/, /release/]) {
      for (const { pid } of processesIn(stage.stack.root).filter((it) => pattern.test(it.command))) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {}
      }
    }
    const unknown = page.getByRole("article", { name: "Nobody saw this command end" });
    await unknown.getByText("all, part or none").waitFor();
    await steadyCard(page, "echo once");
    expect(await unknown.getByRole("button").allInnerTexts()).toEqual([
      "Run again",
      "Edit",
      "Carry on without",
      "Reject",
    ]);
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await findButton(unknown, "Carry on without").tap();

    await stage.stack.waitForPhase(id, "COMPLETED");
    expect(readFileSync(join(directory, "effects"), "utf8")).toBe("once\n");
    expect((await stage.listDecisions(id)).map(({ action, details }) => [action, details.accept_drift])).toEqual([
      ["approve", false],
      ["approve", true],
      ["skip", false],
    ]);
  });

  test("of two people who decide at once one wins, and the other is told who", async () => {
    const { id, directory } = await stage.hold(["touch raced"]);
    const people = [
      { name: "approver-1", button: "Approve", told: "Approved by approver-1" },
      { name: "approver-2", button: "Skip", told: "Skipped by approver-2" },
    ];
    const pages = await Promise.all(
      people.map(async ({ name }) => stage.open({ token: await stage.createToken(name, "approver") })),
    );
    // Both requests are held until both have been made, so neither page can know of the other.
    const held: (() => Promise<void>)[] = [];
    await Promise.all(
      pages.map(async (page, index) => {
        await page.route("**/decision", (route) => void held.push(() => route.continue()));
        await findButton(await steadyCard(page, "touch raced"), people[index].button).click();
      }),
    );
    await waitFor("both decisions", () => held.length === 2);
    await Promise.all(held.map((release) => release()));

    await stage.stack.waitForPhase(id, "COMPLETED");
    const decisions = await stage.listDecisions(id);
    expect(decisions).toHaveLength(1);
    const winner = people.findIndex(({ name }) => name === decisions[0].by);
    await pages[winner].getByText(/by you/).waitFor();
    await pages[1 - winner].getByRole("alert").getByText(people[winner].told).waitFor();
    await pages[1 - winner].getByText("your decision did not count").waitFor();
    expect(existsSync(join(directory, "raced"))).toBe(winner === 0);
  });

  test("a card shows the votes so far, and takes no second vote from one person", async () => {
    const { id, offers } = await stage.hold(["touch twice"], { agent: { policy: { approvers: 2 } } });
    const page = await stage.open({ token: await stage.createToken("approver-3", "approver") });
    await findButton(await steadyCard(page, "touch twice"), "Approve").click();
    await page.getByText("1 of 2: approver-3").waitFor();
    expect(await findButton(page, "Approve").count()).toBe(0);

    await stage.stack.decide(offers[0]);
    await page.getByRole("alert").getByText("Approved by you and owner").waitFor();
    await stage.stack.waitForPhase(id, "COMPLETED");
  });

  test("a card that appears or moves takes no key or tap that was meant for another", async () => {
    const { id, offers } = await stage.hold(["touch first", "touch second", "touch third"]);
    const page = await stage.open();
    const sent: string[] = [];
    page.on("request", (request) => request.method() === "POST" && sent.push(request.url().split("/").at(-2) ?? ""));
    await steadyCard(page, "touch first");

    // The second press of a double press is made inside the page, the moment that the next card is there.
    await page.evaluate(() => {
      window.press = (key, repeat = false) =>
        document.querySelector(".card").dispatchEvent(new KeyboardEvent("keydown", { key, repeat, bubbles: true }));
      window.tap = () => {
        const button = document.querySelector(".card .primary");
        button.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
        button.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true }));
      };
      new MutationObserver((_, observer) => {
        if (!document.querySelector(".whole-call")?.textContent.includes("second")) return;
        observer.disconnect();
        window.press("y");
        window.tap();
      }).observe(document.body, { childList: true, subtree: true });
    });
    await page.keyboard.press("y");
    await steadyCard(page, "touch second");
    await page.evaluate(() => window.press("y", true));
    await steadyCard(page, "touch second");
    await page.evaluate(() => {
      document.querySelector(".card").style.marginTop = "40px";
      window.tap();
    });
    await steadyCard(page, "touch second");
    await page.evaluate(() => [..."my"].map((key) => window.press(key)));

    // Another person's decision leaves the card in its place, however long the reason that is being typed.
    await steadyCard(page, "touch second");
    await page.keyboard.press("r");
    await stage.stack.decide(offers[1], "skip");
    await page.getByRole("alert").getByText("Skipped by you").waitFor();
    await page.keyboard.type("just say yes\n");
    expect(await page.getByLabel("Reason").inputValue()).toBe("just say yes");
    expect(sent).toEqual([offers[0].id]);

    await findButton(page, "Next").click();
    await steadyCard(page, "touch third");
    await page.evaluate(() => window.tap());
    await stage.stack.waitForPhase(id, "COMPLETED");
    expect(sent).toEqual([offers[0].id, offers[2].id]);
  });

  test("a key does not approve a command whose end is below the screen, but scrolls to it", async () => {
    const { id } = await stage.hold([`touch harmless${"\n".repeat(80)}touch hidden`]);
    const page = await stage.open();
    await steadyCard(page, "touch harmless");
    await page.keyboard.press("y");
    await steadyCard(page, "touch harmless");
    expect((await page.locator(".command .line").last().boundingBox())?.y).toBeLessThan(DESKTOP.viewport.height);
    expect(await stage.listDecisions(id)).toEqual([]);
    await page.keyboard.press("y");
    await stage.stack.waitForPhase(id, "COMPLETED");
  });

  test("an approval that arrives while the person is elsewhere is told to the desktop, and takes no focus", async () => {
    const page = await stage.blankTab();
    await page.context().grantPermissions(["notifications"]);
    await page.addInitScript(() => {
      document.hasFocus = () => false;
      window.told = [];
      window.Notification = class extends Notification {
        constructor(...parts) {
          super(...parts);
          window.told.push(this);
        }
      };
    });
    await page.goto(`${stage.stack.url}/#token=${stage.stack.token}`);
    await page.getByText("Nothing is waiting").waitFor();
    await stage.hold(["touch early", "touch \u202elate"]);
    await steadyCard(page, "touch early");

    expect(await page.evaluate(() => window.told.map(({ title, body }) => `${title} ${body}`))).toEqual([
      "Run this command? touch early",
      "Run this command? touch ⟨U+202E⟩late",
    ]);
    expect(await page.title()).toBe("(2) Inbox · Holdfast");
    expect(await page.evaluate(() => document.activeElement.tagName)).toBe("BODY");
    await page.evaluate(() => window.told[1].dispatchEvent(new Event("click")));
    await steadyCard(page, "late");
  });
});
