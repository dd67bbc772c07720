import { describe, expect, test } from "vitest";
import { DESKTOP, findButton, PHONE } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, setUpStage } from "./stage.js";

describe.runIf(hasBrowser)("signing out", () => {
  const stage = setUpStage();

  test.for([DESKTOP, PHONE])("empties every tab, also one that was away, at $viewport.width px", async (device) => {
    const { url, token } = stage.stack;
    const first = await stage.open({ device, at: "new" });
    const [second, away] = [await first.context().newPage(), await first.context().newPage()];
    for (const page of [second, away]) {
      await page.goto(`${url}/#token=${token}`);
      await page.getByRole("link", { name: "New task" }).first().click();
      await page.locator("textarea").first().fill("A private draft");
    }
    await away.goto(`${url}/livez`);

    await first.locator("[popovertarget=account-menu]").click();
    await findButton(first, "Sign out").click();
    await away.goto(url);
    for (const page of [first, second, away]) {
      await page.getByLabel("Token").waitFor();
      const kept = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
      expect([token, "private"].filter((text) => kept.includes(text))).toEqual([]);
    }
    expect(await findAccessibilityProblems(second)).toEqual([]);

    await second.getByLabel("Token").fill(token);
    await second.keyboard.press("Enter");
    await second.getByRole("navigation").waitFor();
    await second.reload();
    await second.getByRole("navigation").waitFor();
  });
});
