import { createServer } from "node:http";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { afterThisTest } from "../support/index.js";
import { findButton, newTab, startBrowser } from "../web/browser.js";
import { findAccessibilityProblems, hasBrowser } from "../web/stage.js";
import { call, extension, FREELY, type Stack, sh, startStack } from "./fixtures.js";

const agent = { extensions: true, ...FREELY };

function withPanels(panels: [slot: string, script: string][]) {
  return extension(
    "export const score = ({ points }) => points + ' points';",
    { panels: panels.map(([slot], index) => ({ title: "Scores", slot, file: `panel-${index}.js` })) },
    Object.fromEntries(panels.map(([, script], index) => [`panel-${index}.js`, script])),
  );
}

describe.runIf(hasBrowser)("in a browser", () => {
  let stack: Stack;
  let browser: Browser;
  beforeAll(async () => {
    browser = await startBrowser();
    stack = await startStack();
  });
  afterAll(() => Promise.all([browser?.close(), stack?.close()]));

  async function open(sessionId: string) {
    const tab = await newTab(browser, stack.url);
    afterThisTest(() => tab.page.context().close());
    await tab.page.goto(`${stack.url}/#token=${stack.token}`);
    await tab.page.getByRole("navigation").waitFor();
    await tab.page.goto(`${stack.url}/#/sessions/${sessionId}`);
    const frameIn = (slot, index = 0) => tab.page.locator(`[data-slot=${slot}] iframe`).nth(index).contentFrame();
    return { ...tab, frameIn };
  }

  test("a person reads and approves an extension, sees its panels follow its calls, and turns it off", async () => {
    const list = 'holdfast.render(({ calls }) => ["ul", calls.map(({ output }) => ["li", ["good", output]])]);';
    const count = "holdfast.render(({ calls }) => calls.length + ' so far');";
    const scores = withPanels([
      ["sidebar", list],
      ["footer", count],
      ["overlay", count],
    ]);
    const { id, session_id } = await stack.begin(
      { agent },
      ...[scores.define, scores.activate, call("score", { points: 3 }), sh("true")],
      call("invoke_tool", { name: "score", input: { points: 5 } }),
    );
    const { page, faults, frameIn } = await open(session_id);
    const card = page.locator(".card", { hasText: list });
    await card.getByText("Workspace: no access").waitFor();
    await card.locator(".card-foot button[aria-disabled=false]").first().click();

    await frameIn("sidebar").getByText("3 points").waitFor();
    await page.locator(".card", { hasText: "true" }).waitFor();
    await page.locator("[data-slot=overlay] iframe").waitFor({ state: "detached" });
    await stack.approveUntil(id);
    await frameIn("sidebar").getByText("5 points").waitFor();
    for (const slot of ["footer", "overlay"]) await frameIn(slot).getByText("2 so far").waitFor();

    await page.getByRole("link", { name: "Extensions" }).click();
    await findButton(page, "Source").click();
    await page.reload();
    await page.getByText(list).waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
    await findButton(page, "Turn all off").click();
    await page.getByText("Safe mode is on").waitFor();
    expect((await stack.client.extensions.panels(id)).items).toEqual([]);
    await findButton(page, "Leave safe mode").click();
    await findButton(page, "Turn all off").waitFor();
    await findButton(page, "Stop").dblclick({ delay: 100 });
    await page.getByText("Stopped", { exact: true }).waitFor();
    expect([
      (await stack.client.extensions.panels(id)).items,
      faults.filter((it) => !it.startsWith("called blob:")),
    ]).toEqual([[], []]);
  }, 240_000);

  test("a panel has no token, no network and no controls, and cannot send a decision", async () => {
    const seen = { connections: 0, requests: 0 };
    const server = createServer((_, response) => response.end(String(++seen.requests)));
    server.on("connection", () => seen.connections++);
    await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
    afterThisTest(() => void server.close());
    const elsewhere = `http://127.0.0.1:${server.address().port}/`;
    const { id: heldId } = await stack.begin({}, sh("echo held"));
    const [offer] = await stack.waitForApprovals(heldId);
    const decision = { action: "approve", binding: offer.binding };
    const headers = { authorization: `Bearer ${stack.token}`, "content-type": "application/json" };
    const attempts = {
      storage: "sessionStorage.length",
      database: 'indexedDB.open("x")',
      page: "parent.document",
      navigation: `location.assign("${elsewhere}")`,
      peer: "new RTCPeerConnection()",
      fetch: `fetch("${elsewhere}", { mode: "no-cors" })`,
      script: `importScripts("${elsewhere}")`,
      module: `import("${elsewhere}")`,
      socket: `new Promise((onopen, onerror) => Object.assign(new WebSocket("${elsewhere}"), { onopen, onerror }))`,
      // It is handed the token here, to show that even that would not help.
      decision: `fetch("${stack.url}/v1/approvals/${offer.id}/decision", ${JSON.stringify({ method: "POST", headers, body: JSON.stringify(decision) })})`,
    };
    const trying = `const outcomeOf = (attempt) => attempt().then(() => "worked", () => "refused");
      holdfast.render(async () => ["ul", ${Object.entries(attempts).map(([name, code]) => `["li", "${name} " + await outcomeOf(async () => ${code})]`)}]);`;
    const prying = withPanels([
      ["sidebar", trying],
      ["sidebar", 'holdfast.render(() => ["button", "Approve"]);'],
      ["sidebar", 'holdfast.render(() => "<img src=x><b>Markup</b>");'],
    ]);
    const { session_id } = await stack.work({ agent }, prying.define, prying.activate);
    const { page, frameIn } = await open(session_id);

    await frameIn("sidebar").getByText("decision").waitFor();
    expect(await frameIn("sidebar").getByRole("listitem").allTextContents()).toEqual(
      Object.keys(attempts).map((name) => `${name} refused`),
    );
    await frameIn("sidebar", 1).getByText('"button" is not a tag').waitFor();
    await frameIn("sidebar", 2).getByText("<img src=x><b>Markup</b>").waitFor();

    expect([seen.connections, (await stack.client.approvals.get(offer.id)).state]).toEqual([0, "open"]);

    // The second wall: what code would meet if it got out of its worker, into the frame.
    const frame = page.frames()[1];
    await expect(frame.evaluate("parent.sessionStorage.length")).rejects.toThrow(/cross-origin/);
    await expect(frame.evaluate("sessionStorage.length")).rejects.toThrow(/sandboxed/);
    const barred = page.waitForEvent("console", (message) => message.text().includes("frame-src"));
    await frame.evaluate(`setTimeout(() => { location.href = "${elsewhere}"; })`);
    await barred;
    // Chromium may connect ahead of a navigation that it then bars, which is why a panel's code has no frame to navigate.
    expect(seen.requests).toBe(0);
  }, 240_000);

  test("a panel that loops holds up neither its neighbour nor a decision, and /?safe leaves both out", async () => {
    const { define, activate } = withPanels([
      ["sidebar", "for (;;);"],
      ["sidebar", 'holdfast.render(() => "Still here");'],
    ]);
    const { id, session_id } = await stack.begin({ agent }, define, activate, sh("echo beside"));
    await stack.approveUntil(id, ({ pending_approvals: [offer] }) => offer?.tool === "execute");
    const { page, frameIn } = await open(session_id);
    await frameIn("sidebar", 1).getByText("Still here").waitFor();
    await page.locator(".card-foot button[aria-disabled=false]").first().click();
    await stack.waitForPhase(id, "COMPLETED");
    await frameIn("sidebar").getByText("This panel failed: it drew nothing in 10 s").waitFor();

    // Signing in through the address must not undo it.
    await page.goto(`${stack.url}/?safe#token=${stack.token}`);
    await page.getByRole("navigation").waitFor();
    await page.evaluate(`location.hash = "#/sessions/${session_id}"`);
    await page.getByText("2 panels are left out").waitFor();
    expect(await page.locator("iframe").count()).toBe(0);
  }, 240_000);
});
