import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { describeBoundary } from "../../../src/cli/diagnostics/doctor.js";
import { localHome } from "../../local/local-home.js";
import { testPort, writeFiles } from "../../support/index.js";

const byName = ({ checks }) => Object.fromEntries(checks.map(({ name, ...finding }) => [name, finding]));

test("on a sound machine with no key, doctor passes, warns of the key, and makes nothing", async () => {
  const local = localHome();
  const report = await local.json(["doctor"]);
  expect(report.ok).toBe(true);
  expect(byName(report)).toMatchObject({
    node: { status: "ok" },
    git: { status: "ok", detail: expect.stringContaining("git version") },
    bash: { status: "ok" },
    temporal: { status: "ok", detail: expect.stringContaining("temporal version") },
    keys: { status: "warn", detail: expect.stringContaining("ANTHROPIC_API_KEY") },
    stack: { status: "ok", detail: expect.stringContaining("not running") },
  });
  expect(existsSync(local.home)).toBe(false);
});

test("doctor names every fault at once, exits 1, and prints no key", async () => {
  const local = localHome({ PATH: "/nowhere", TEMPORAL_ADDRESS: `127.0.0.1:${await testPort()}` });
  writeFiles(local.home, { "policy.yaml": "deny: [git push]\ndefualt: ask\n", "config.yaml": "webhooks: 3\n" });
  writeFiles(local.cwd, { ".holdfast/agent.yaml": "polcy: {}\n" });
  const { code, stdout } = await local.cli(["doctor"], { OPENAI_API_KEY: "sk-not-to-be-shown" });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^fail {2}git +git is not on the PATH/m);
  expect(stdout).toMatch(/^fail {2}temporal +Temporal does not answer/m);
  expect(stdout).toMatch(/^fail {2}policy +.*policy\.yaml:2:1/m);
  expect(stdout).toMatch(/^fail {2}settings +.*config\.yaml:1/m);
  expect(stdout).toMatch(/^fail {2}project +.*agent\.yaml:1:1/m);
  expect(stdout).toMatch(/^ok {4}keys +openai:.*OPENAI_API_KEY/m);
  expect(stdout).not.toContain("sk-not-to-be-shown");
});

test("the boundary says what holds in the circumstances at hand", () => {
  const exposed = describeBoundary({ sandbox: undefined, enclosure: "a container", sqlite: true }).join("\n");
  const guarded = describeBoundary({ sandbox: "bubblewrap", enclosure: undefined, sqlite: false }).join("\n");
  expect(exposed).toMatch(/no sandbox works here.*This is a container.*SQLite/s);
  expect(guarded).toMatch(/bubblewrap works here.*commands outlive the worker/s);
  expect(guarded).not.toContain("SQLite");
});
