import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.js";
import { packagePath } from "../../src/config/dist.js";
import { runCli, tempDir } from "../support/index.js";

const KEY = { ANTHROPIC_API_KEY: "unused" };
const FILES = { "bad.yaml": "name: a\nharnes: x\n", "list.json": "[]", "broken.json": '{\n"type": }', "a.txt": "" };

test("--version prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  expect(await runCli(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n` });
});

test("every command is described, and the manual names it", () => {
  const manual = readFileSync(packagePath("docs/reference/cli.md"), "utf8");
  const { commands } = createProgram("0");
  const all = commands.flatMap((command) => [command, ...command.commands]);
  expect(all.filter((command) => !command.description()).map((command) => command.name())).toEqual([]);
  expect(commands.map((command) => command.name()).filter((name) => !manual.includes(`\`${name}`))).toEqual([]);
});

test.each([
  [["run"], KEY, /missing required argument/],
  [["run", " "], KEY, /The task is empty/],
  [["run", "task"], {}, /set ANTHROPIC_API_KEY or OPENAI_API_KEY/],
  [["run", "task", "--model", "acme:one"], KEY, /"acme:one" names no provider/],
  [["run", "task", "--agent", "bad.yaml"], KEY, /bad\.yaml:2:1: .*"harness"/],
  [["run", "task", "--workspace", "a.txt"], KEY, /a\.txt is not a directory/],
  [["run", "task", "--workspace", ".", "--repo", "x"], KEY, /cannot be used with/],
  [["run", "task", "--agent", "bad.yml"], KEY, /did you mean bad\.yaml\?/],
  [["run", "task", "--attach", "A.txt.md"], KEY, /did you mean a\.txt\?/],
  [["run", "task", "--output-schema", "lsit.json"], KEY, /did you mean list\.json\?/],
  [["run", "task", "--ref", "main"], KEY, /give --repo too/],
  [["run", "task", "--attach", "no\x1b[2Jne"], KEY, /no⟨ESC⟩\[2Jne: it does not exist/],
  [["run", "task", "--attach", "/dev/zero"], KEY, /over the limit of 11 MiB/],
  [["run", "task", "--output-schema", "list.json"], KEY, /not a JSON Schema/],
  [["run", "task", "--output-schema", "broken.json"], KEY, /broken\.json:2:\d+/],
  [["-c"], KEY, /needs a terminal/],
  [["run", "task", "-c", "--session", "ses_1"], KEY, /cannot be used with/],
  [["list", "--limit", "0"], {}, /whole number/],
  [["list", "--since", "2030-02-30"], {}, /not a date/],
  [["approvals", "--state", "failed"], {}, /not a state/],
  [["list", "--phase", "asleep"], {}, /not a phase/],
  [["audit", "--since", "yesterday"], {}, /not a time/],
  [["instances", "create", "agt_1", "--secret", "KEY=hunter2"], {}, /^(?!.*hunter2).*never its value/],
])("%j is refused in one sentence, and nothing is started", async (args, env, sentence) => {
  const home = tempDir();
  const { code, stdout, stderr } = await runCli(args, { cwd: tempDir(FILES), env: { HOLDFAST_HOME: home, ...env } });
  expect(stderr).toMatch(sentence);
  expect(stderr).toMatch(/^holdfast: .*\n$/);
  expect([code, stdout, readdirSync(home)]).toEqual([2, "", []]);
});

test.each([
  ["Latin-1", Buffer.from("café au lait", "latin1")],
  ["UTF-16 without a byte order mark", Buffer.from("task", "utf16le")],
])("a piped task in %s is refused", async (_, input) => {
  const { code, stderr } = await runCli(["run", "-"], { input, env: { HOLDFAST_HOME: tempDir(), ...KEY } });
  expect([code, stderr]).toEqual([2, "holdfast: The task is not text; save it as UTF-8.\n"]);
});

test("policy check explains a verdict without starting anything", async () => {
  const home = tempDir({ "policy.yaml": 'deny: ["git push"]' });
  const cwd = tempDir({ "agent.yaml": 'policy: { allow: ["git"] }' });
  const check = async (command) => {
    const args = ["policy", "check", command, "--agent", join(cwd, "agent.yaml"), "--json"];
    return JSON.parse((await runCli(args, { env: { HOLDFAST_HOME: home } })).stdout);
  };
  expect(await check("git status")).toMatchObject({ verdict: "allow" });
  expect(await check("git status > x")).toMatchObject({ verdict: "ask" });
  expect(await check("env git push")).toMatchObject({
    verdict: "deny",
    explanation: expect.stringContaining("git push"),
  });
  expect(readdirSync(home)).toEqual(["policy.yaml"]);
});

test("policy check guards the agent's own file, as a run does", async () => {
  const options = { cwd: tempDir({ "agent.yaml": "policy: { default: allow }" }), env: { HOLDFAST_HOME: tempDir() } };
  const check = async (command) =>
    (await runCli(["policy", "check", command, "--agent", "agent.yaml"], options)).stdout;
  expect(await check("echo x > other.yaml")).toMatch(/^allow/);
  expect(await check("echo x > agent.yaml")).toMatch(/^ask/);
});
