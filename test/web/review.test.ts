import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { DESKTOP, findButton, PHONE } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, run, setUpStage, write } from "./stage.js";

const UNGATED = { agent: { policy: { default: "allow" as const } } };
const confirmDiscard = (page: Page) => findButton(page.getByRole("dialog"), "Discard").click();

describe.runIf(hasBrowser)("reviewing files", () => {
  const stage = setUpStage();

  async function approveAndFinish(id: string): Promise<void> {
    const [{ id: approvalId, binding }] = await stage.stack.waitForApprovals(id);
    await stage.stack.client.approvals.decide(approvalId, { action: "approve", binding });
    await stage.stack.waitForPhase(id, "COMPLETED");
  }

  describe.for([
    ["a desktop", DESKTOP],
    ["a phone", PHONE],
  ] as const)("on %s", ([, device]) => {
    test("Discard all takes only what was shown, and each row of a file is decided alone", async () => {
      const { id, session_id, directory } = await stage.start(`Write twice ${randomUUID()}`, [
        { calls: [write("seen.txt", "1\n"), write("twice.txt", "1\n")] },
        { calls: [run("echo 2 > unseen.txt; echo 2 >> twice.txt")] },
      ]);
      await stage.stack.waitForApprovals(id);
      const page = await stage.open({ at: `sessions/${session_id}?view=changes`, device });
      const read = (name: string) => readFileSync(join(directory, name), "utf8");
      const rows = page.locator(".file", { hasText: "twice.txt" });
      await findButton(page, "Keep twice.txt").click();
      await rows.getByText("Kept").waitFor();
      await findButton(page, "Discard all").click();
      await approveAndFinish(id);
      await page.locator(".file", { hasText: "unseen.txt" }).waitFor();
      expect(await findAccessibilityProblems(page)).toEqual([]);
      await confirmDiscard(page);
      await page.locator(".file.discard").waitFor();
      expect([existsSync(join(directory, "seen.txt")), read("unseen.txt"), read("twice.txt")]).toEqual([
        false,
        "2\n",
        "1\n2\n",
      ]);

      await findButton(rows.first(), "Discard twice.txt").click();
      await confirmDiscard(page);
      await rows.first().getByRole("alert").getByText("discard its later change first").waitFor();
      await findButton(rows.last(), "Discard twice.txt").click();
      await confirmDiscard(page);
      await rows.last().getByText("Discarded").waitFor();
      expect(read("twice.txt")).toBe("1\n");

      await findButton(page, "Undo the last discard").dblclick();
      await findButton(page, "Keep twice.txt").waitFor();
      await stage.stack.client.executions.decideChanges(id, { action: "keep", paths: ["unseen.txt"] });
      await page.locator(".file.keep", { hasText: "unseen.txt" }).waitFor();
      expect(existsSync(join(directory, "seen.txt"))).toBe(false);
    });

    test("a refusal far down the list is beside its button, and a renamed file is one row with an address", async () => {
      const task = `Write many ${randomUUID()}`;
      const command = "for n in $(seq 10 70); do seq $n > file-$n; done; mv old.txt zebra.txt; echo four >> zebra.txt";
      const path = stage.prepare(task, [{ calls: [run(command)] }], { "old.txt": "one\ntwo\nthree\n" });
      const { id, session_id } = await stage.stack.submit(task, { workspace: { path }, ...UNGATED });
      await stage.stack.waitForPhase(id, "COMPLETED");
      writeFileSync(join(path, "file-38"), "mine\n");
      const page = await stage.open({ at: `sessions/${session_id}?view=changes`, device });
      await findButton(page, "Discard file-38").click();
      await confirmDiscard(page);
      const refusal = page.locator(".file", { hasText: "file-38" }).getByRole("alert");
      const { y, height } = await refusal.boundingBox();
      expect(y).toBeGreaterThan(0);
      expect(y + height).toBeLessThanOrEqual(device.viewport.height);

      await page.getByText("50 of 62").waitFor();
      await findButton(page, "Show the rest").first().click();
      await findButton(page, "Discard all").waitFor();
      expect(await page.locator(".file", { hasText: "old.txt" }).count()).toBe(1);
      await page.getByRole("link", { name: "Link to zebra.txt" }).click();
      await page.reload();
      await page.locator(".patch .added").getByText("four").waitFor();
      expect(await page.locator(".file .disclosure").allInnerTexts()).toEqual(["old.txt → zebra.txt"]);
      expect(await findAccessibilityProblems(page)).toEqual([]);
      await findButton(page, "Discard zebra.txt").click();
      await confirmDiscard(page);
      await page.locator(".file.discard").waitFor();
      expect(readFileSync(join(path, "old.txt"), "utf8")).toBe("one\ntwo\nthree\n");
      expect(existsSync(join(path, "zebra.txt"))).toBe(false);
    });
  });
});
