import { expect, test } from "vitest";
import { DESKTOP, findButton, PHONE } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, setUpStage } from "./stage.js";

const stage = hasBrowser ? setUpStage() : undefined;

const ask = (question: string, options?: string[]) => ({ calls: [{ name: "ask_user", args: { question, options } }] });
const heard = ({ messages }) => `Heard: ${messages.at(-1).text}`;
const LONG_OPTION = `SQLite, <b>in a file</b> ${"next to the code ".repeat(8)}`.trim();

test.runIf(hasBrowser)("a question is answered in a phone's inbox, and on its session at a desk", async () => {
  const script = [ask("Which `database`? <img src=x>", ["Postgres", LONG_OPTION]), ask("Its name?"), heard];
  const { id, session_id } = await stage.start("Ask me", script, { questions: true });
  const page = await stage.open({ device: PHONE });
  await page.getByText("Which database? <img src=x>").waitFor();
  const option = findButton(page, LONG_OPTION);
  await option.click({ trial: true });
  expect(await findAccessibilityProblems(page)).toEqual([]);
  await option.click();
  await page.getByText("Answered by you").waitFor();

  await page.setViewportSize(DESKTOP.viewport);
  await page.goto(`${stage.stack.url}/#/sessions/${session_id}`);
  await page.getByLabel("Your answer").fill("shop");
  expect(await findAccessibilityProblems(page)).toEqual([]);
  await page.reload();
  await findButton(page, "Answer").click();
  await page.getByText("Heard: The user answered: shop").waitFor();
  expect((await stage.listDecisions(id)).map(({ action, details }) => [action, details.comment])).toEqual([
    ["answer", LONG_OPTION],
    ["answer", "shop"],
  ]);
});

test.runIf(hasBrowser)("a plan is sent back, then edited and approved once", async () => {
  const script = ["1. Add a cache.", "1. Add an index.", heard];
  const { id, session_id } = await stage.start("Plan it", script, { mode: "plan" });
  const page = await stage.open({ device: PHONE, at: `sessions/${session_id}` });
  await findButton(page, "Approve and start").click({ trial: true });
  expect(await findAccessibilityProblems(page)).toEqual([]);
  await findButton(page, "Send back").click();
  await page.getByLabel("What should change?").fill("No cache");
  await findButton(page, "Send it back").click();

  await page.getByText("Add an index.").waitFor();
  await findButton(page, "Edit").click();
  expect(await page.getByLabel("Your plan").inputValue()).toBe("1. Add an index.");
  await page.getByLabel("Your plan").fill("Add two indexes.");
  await page.reload();
  await findButton(page, "Approve the edit and start").dblclick();
  await page.getByText("Heard: Carry out this plan, which I edited").waitFor();
  const { items } = await stage.stack.client.executions.list({ session_id });
  expect(items).toHaveLength(3);
  expect(await stage.stack.waitForPhase(items[0].id, "COMPLETED")).toMatchObject({
    mode: "work",
    result: expect.stringMatching(/Add two indexes\.$/),
  });

  await page.goto(`${stage.stack.url}/#/sessions/${session_id}?execution=${id}`);
  await page.getByText("The plan was sent back by owner.").waitFor();
});
