import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { packagePath } from "../../../src/config/dist.js";
import { installRealAgents, LOOPBACK_ONLY } from "../../harness/acp/real-agents.js";
import { installExample } from "../../harness/plugin-packages.js";
import { startProcess, tempDir } from "../../support/index.js";

const PATIENCE = { timeout: 900_000 };
const RUN_KIT = [process.execPath, fileURLToPath(new URL("fixtures/run-kit.mjs", import.meta.url))];

const GUARANTEES = {
  "held before running": ["gate"],
  "run at most once": ["crash-approved", "crash-allowed"],
  "survives the worker": ["resume", "crash-approved", "crash-allowed"],
  "sub-agents gated": ["subagents"],
};
const GUARANTEE_CHECKS = [...new Set(Object.values(GUARANTEES).flat())];

async function outputOf([command, ...args], env = {}) {
  const { stdout, stderr } = await startProcess(command, args, { env }).finished;
  expect(stdout, stderr).not.toBe("");
  return stdout;
}

const own = (name) => async () => JSON.parse(await outputOf([...RUN_KIT, name]));

const real = (name) => async () => {
  const env = { REAL_AGENTS: JSON.stringify(await installRealAgents()) };
  return JSON.parse(await outputOf([...LOOPBACK_ONLY, ...RUN_KIT, name, ...GUARANTEE_CHECKS], env));
};

/** As its author would: the package's own script, with Holdfast installed beside it. */
async function example() {
  const prefix = tempDir();
  const installed = await installExample(prefix);
  mkdirSync(join(prefix, "node_modules/@holdfast"));
  symlinkSync(packagePath(""), join(prefix, "node_modules/@holdfast/runner"));
  const lines = (await outputOf([process.execPath, join(installed, "check.js")])).trim().split("\n");
  const results = lines.map((line) => ({ status: line.split(/ +/)[0], check: line.split(/ +/)[1], line }));
  return { results, capabilities: (await import(join(installed, "adapter.js"))).default().capabilities };
}

const ENGINES = [
  { engine: "`deep-agent`", source: "the engine itself", run: own("deep-agent"), skips: ["stall-timeout"] },
  { engine: "`cursor`", source: "**a stand-in** for the SDK and its service", run: own("cursor"), skips: [] },
  { engine: "`acp`, the adapter", source: "**a stand-in** agent", run: own("acp"), skips: ["subagents"] },
  { engine: "`acp`, opencode", source: "the agent itself", run: real("opencode"), skips: [], isSlow: true },
  { engine: "`acp`, Claude Code", source: "the agent itself", run: real("claude-code"), skips: [], isSlow: true },
  { engine: "the example plugin", source: "its packed tarball", run: example, skips: ["stall-timeout"] },
];

/** The rows of the page's table whose first columns are `heading`, by column. */
function tableIn(page, heading) {
  const table = readFileSync(packagePath(`docs/${page}`), "utf8")
    .split("\n\n")
    .find((block) => block.startsWith(`| ${heading} |`));
  const [columns, , ...rows] = table
    .trim()
    .split("\n")
    .map((line) => line.slice(2, -2).split(" | "));
  return rows.map((cells) => Object.fromEntries(cells.map((cell, index) => [columns[index], cell])));
}

function cellOf({ results, capabilities }, checks) {
  const statuses = checks.map((check) => results.find((result) => result.check === check)?.status);
  if (statuses.includes("failed")) return "no";
  if (statuses.some((status) => status !== "passed")) return "not shown";
  return checks.includes("subagents") && capabilities.subagents === "none" ? "has none" : "yes";
}

test("the docs claim guarantees for no engine that the kit is not run on, and name the checks behind each", () => {
  const page = "engines.md";
  expect(tableIn(page, "engine | tested against").map(({ engine }) => engine)).toEqual(
    ENGINES.map(({ engine }) => engine),
  );
  const documented = tableIn(page, "guarantee").map(({ guarantee, checks }) => [guarantee, checks.match(/[\w-]+/g)]);
  expect(Object.fromEntries(documented)).toEqual(GUARANTEES);
});

for (const { engine, source, run, skips, isSlow } of ENGINES) {
  const isWanted = !isSlow || process.env.HOLDFAST_TEST_KIT_ON_REAL_AGENTS;
  test.runIf(isWanted)(
    `${engine} passes the kit, and its row in the docs says what the kit found`,
    PATIENCE,
    async () => {
      const report = await run();
      expect(report.results.filter(({ status }) => status !== "passed")).toMatchObject(
        skips.map((check) => ({ check, status: "skipped" })),
      );
      const cells = Object.entries(GUARANTEES).map(([guarantee, checks]) => [guarantee, cellOf(report, checks)]);
      expect(tableIn("engines.md", "engine | tested against")).toContainEqual({
        engine,
        "tested against": source,
        ...Object.fromEntries(cells),
      });
      if (isSlow) return;
      const documented = tableIn("plugins.md", "check").flatMap(({ check }) => check.match(/[\w-]+/g));
      expect(report.results.map(({ check }) => check)).toEqual(documented);
    },
  );
}
