import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { findOnPath } from "../../src/os/programs.js";
import { holdfast, startInTerminal } from "../cli/pseudo-terminal.js";
import { machineHas, startProcess, startTestStack, type TestStack, waitFor, writeFiles } from "../support/index.js";
import { BLOCKS, type Block, blocksWith, scriptOf } from "./pages.js";

const write = (file_path: string) => ({ name: "write_file", args: { file_path, content: "fixed\n" } });
const REPLIES = [
  { calls: [write("src/parser.ts"), write("build/out.js")] },
  { calls: [{ name: "execute", args: { command: "npm test" } }] },
];

/**
 * A bare `approve` is the one command that a reader answers. The others get no terminal, so a run that waits
 * returns, as when the reader detaches from it.
 */
const HOLDFAST = `#!/usr/bin/env bash
[ "$*" = approve ] && exec ${holdfast("approve")}
${holdfast()} "$@" | cat
status=\${PIPESTATUS[0]}
exit $((status == 3 ? 0 : status))
`;

/** Asked to push, the model runs the command that it is given. */
function reply({ step, messages }) {
  const [command] = /^\{ git .*/m.exec(messages.at(-1).text) ?? [];
  return command ? { calls: [{ name: "execute", args: { command } }] } : (REPLIES[step] ?? "They pass.");
}

let stack: TestStack;
beforeAll(async () => {
  stack = await startTestStack({ script: reply });
  writeFiles(stack.root, { "bin/holdfast": HOLDFAST, "bin/npm": "#!/bin/sh\necho pass\n" });
  for (const name of ["holdfast", "npm"]) chmodSync(join(stack.root, "bin", name), 0o755);
});
afterAll(() => stack?.close());

afterEach(async () => {
  const { items } = await stack.client.executions.list();
  await stack.cancelAll();
  expect([items.filter(({ phase }) => phase === "FAILED"), stack.model.refusals]).toEqual([[], []]);
});

/** A reader's home directory, with a repository in `~/project`. */
function readerOf(block: Block) {
  const home = mkdtempSync(join(stack.root, "reader-"));
  const project = join(home, "project");
  const earlier = BLOCKS.slice(
    0,
    BLOCKS.findIndex(({ place }) => place === block.place),
  ).filter(({ page }) => page === block.page);
  const agent = earlier.findLast(({ fence }) => fence === "yaml agent")?.text ?? "name: example";
  writeFiles(project, { "agent.yaml": agent, "deploy.key": "a-deploy-key", "src/parser.ts": "broken\n" });
  const commit = "git -c user.name=test -c user.email=test@example.com commit -qm first";
  execFileSync("sh", ["-c", `git init -q && git add . && ${commit}`], {
    cwd: project,
    env: { PATH: process.env.PATH },
  });
  symlinkSync(stack.home, join(home, ".holdfast"));
  const PATH = [join(stack.root, "bin"), process.env.PATH].join(delimiter);
  return { home, project, env: { ...stack.env, HOME: home, PATH, PAGER: "cat", NPM_TOKEN: "an-npm-token" } };
}

/** Puts this test's addresses and paths in place of a reader's. */
function localised(text: string, { home, project }): string {
  const result = text
    .replaceAll("http://127.0.0.1:7234", stack.url)
    .replaceAll("localhost:7233", stack.temporal.address)
    .replaceAll("/var/lib/holdfast", join(home, "holdfast"))
    .replaceAll(/~?\/src\/app/g, project);
  expect(result, "An example that runs may reach only this test's own servers").not.toMatch(/:723\d\b/);
  return result;
}

async function endedExecutionIn(repo: string): Promise<string> {
  const { id } = await stack.submit("Fix it", { workspace: { repo }, agent: { policy: { deny: ["npm test"] } } });
  return (await stack.waitForPhase(id, "COMPLETED")).id;
}

const hasPrograms = machineHas(["curl", "jq"].every((name) => findOnPath(name, process.env)));

test.runIf(hasPrograms).each(blocksWith(/^(sh|console) run$/))("$place runs", async (block) => {
  const reader = readerOf(block);
  const { script, shown } = scriptOf(block);
  writeFiles(reader.home, { "example.sh": localised(script, reader) });
  const id = script.includes("$id") && !/^id=/m.test(script) ? await endedExecutionIn(reader.project) : undefined;

  const options = { cwd: reader.project, env: { ...reader.env, id }, columns: 400 };
  const terminal = startInTerminal("bash -eu -o pipefail ../example.sh", options);
  let hasEnded = false;
  const finished = terminal.finished.finally(() => (hasEnded = true));
  await waitFor("the prompt or the end", () => hasEnded || terminal.output.stdout.includes("[y]"));
  if (!hasEnded) terminal.type("y");

  const { code, screen } = await finished;
  expect(code, screen).toBe(0);
  expect(screen.split("\n")).toEqual(expect.arrayContaining(shown));
});

const PROGRAMS = blocksWith(/^ts /).map((block, index) => ({
  ...block,
  file: join(block.page, /file=(.*)/.exec(block.fence)?.[1] ?? `example-${index}.ts`),
}));
const readers = new Map<string, ReturnType<typeof readerOf>>();

test("the TypeScript examples compile against the built package", () => {
  execFileSync(process.execPath, [packagePath("scripts/build.mjs")], { stdio: "pipe" });
  const directory = join(stack.root, "programs");
  const links = { "@holdfast/runner": "", "@temporalio": "node_modules/@temporalio", "@types": "node_modules/@types" };
  for (const [name, target] of Object.entries(links)) {
    const link = join(directory, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(packagePath(target), link);
  }
  for (const program of PROGRAMS) {
    readers.set(program.file, readerOf(program));
    writeFiles(directory, { [program.file]: localised(program.text, readers.get(program.file)) });
  }
  const compilerOptions = { module: "nodenext", strict: true, skipLibCheck: true, types: ["node"] };
  writeFiles(directory, {
    "package.json": '{ "type": "module" }',
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  });
  const compiled = spawnSync(packagePath("node_modules/.bin/tsc"), { cwd: directory, encoding: "utf8" });
  expect(compiled.status, compiled.stdout).toBe(0);
});

test.each(PROGRAMS.filter(({ fence }) => fence === "ts run"))("$place runs", async ({ file, text }) => {
  const { project, env } = readers.get(file);
  const program = join(stack.root, "programs", file.replace(/ts$/, "js"));
  const options = { cwd: project, env: { ...env, HOLDFAST_TOKEN: stack.token } };
  const { code, stdout, stderr } = await startProcess(process.execPath, [program], options).finished;
  expect(code, stderr).toBe(0);
  for (const [, shown] of text.matchAll(/\/\/ prints: (.*)/g)) expect(stdout).toContain(shown);
});
