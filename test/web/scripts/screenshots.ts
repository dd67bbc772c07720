// Makes docs/images/ from a real stack and a scripted model: npx vitest run --config test/web/scripts/vitest.config.ts screenshots
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { packagePath } from "../../../src/config/dist.js";
import type { ModelRequest, ScriptedReply } from "../../../src/testing/scripted-model/server.js";
import { afterThisTest, startTestStack } from "../../support/index.js";
import { removeDir } from "../../support/temp-dir.js";
import { DESKTOP, findButton, newTab, PHONE, startBrowser, steadyCard } from "../browser.js";

const PROJECTS = "/tmp/projects";
const PUSH = 'git commit -am "Share out the spare cents" && git push origin HEAD:fix/spare-cents';
const MIGRATE = "npm run migrate -- --env staging";

const run = (command: string) => ({ name: "execute", args: { command } });
const plan = (done: number) => ({
  name: "write_todos",
  args: {
    todos: ["Find why a cent goes missing", "Fix split() and run the tests", "Push the branch"].map(
      (content, index) => ({
        content,
        status: index < done ? "completed" : index === done ? "in_progress" : "pending",
      }),
    ),
  },
});
const fix = {
  file_path: "src/split.js",
  old_string: "  return Array.from({ length: people }, () => share);",
  new_string: [
    "  const spare = totalCents - share * people;",
    "  return Array.from({ length: people }, (_, index) =>",
    "    index < spare ? share + 1 : share,",
    "  );",
  ].join("\n"),
};

const SCRIPTS: Record<string, ScriptedReply[]> = {
  "Fix the bill that loses a cent, and push a branch": [
    { calls: [plan(0), { name: "read_file", args: { file_path: "src/split.js" } }] },
    {
      text: "`split` rounds each share down, so $100.00 between three comes to **$99.99**.",
      calls: [plan(1), { name: "edit_file", args: fix }],
    },
    { calls: [run("node --test --test-reporter=spec | grep ✔")] },
    { text: "The tests pass, so the fix is ready for review.", calls: [plan(2), run(PUSH)] },
  ],
  "Add an index for the invoice search": [
    { text: "The migration is ready to try on staging.", calls: [run(MIGRATE)] },
    {},
  ],
  "Clear out old preview builds": [
    { text: "These are over a month old.", calls: [run("find previews -mtime +30 -delete")] },
  ],
  "Upgrade the date library": [{ text: "I'll install the new major version.", calls: [run("npm install date-fns@4")] }],
};

function script({ task, step }: ModelRequest): ScriptedReply {
  const replies = Object.entries(SCRIPTS).find(([title]) => task.includes(title))?.[1];
  return { usage: { inputTokens: 5200 + 900 * step, outputTokens: 240 }, ...replies?.[step] };
}

test("the screenshots are made", { timeout: 400_000 }, async () => {
  const stack = await startTestStack({ script });
  // Not recursive, so that a directory which is someone else's is neither used nor removed.
  mkdirSync(PROJECTS);
  afterThisTest(() => removeDir(PROJECTS));
  const browser = await startBrowser();
  afterThisTest(() => browser.close());

  async function hold(task: number, project: string) {
    const path = join(PROJECTS, project);
    cpSync(packagePath("examples/demo-repo"), path, { recursive: true });
    const { id } = await stack.submit(Object.keys(SCRIPTS)[task], { workspace: { path } });
    return (await stack.waitForApprovals(id))[0];
  }
  const tests = await hold(0, "billing");
  await stack.decide(tests);
  await stack.waitForApprovals(tests.execution_id);
  const migration = await hold(1, "invoices");
  writeFileSync(join(migration.cwd, "migrate.config.json"), "{}\n");
  await stack.decide(migration);
  await stack.waitForApprovals(migration.execution_id);
  await hold(2, "website");
  await hold(3, "dashboard");

  async function open(options: object) {
    const { page } = await newTab(browser, stack.url, options);
    await page.goto(`${stack.url}/#token=${stack.token}`);
    await steadyCard(page, PUSH);
    await page.locator(".patch").waitFor();
    return page;
  }
  const pathOf = (name: string) => ({ path: packagePath(`docs/images/${name}.png`) });

  const desk = await open({ ...DESKTOP, deviceScaleFactor: 1.5 });
  await desk.screenshot(pathOf("inbox"));
  await desk.emulateMedia({ colorScheme: "dark" });
  await desk.locator(".context a").click();
  await findButton(desk, "Keep all").waitFor();
  await steadyCard(desk, PUSH);
  await desk.screenshot(pathOf("session"));

  const phone = await open({ ...PHONE, deviceScaleFactor: 2 });
  await phone.screenshot(pathOf("phone"));
});
