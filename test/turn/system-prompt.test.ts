import { execFileSync } from "node:child_process";
import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { drive, sh } from "./driver.js";

const run = (cwd: string, script: string) =>
  execFileSync("bash", ["--norc", "-ec", script], {
    stdio: "pipe",
    cwd,
    env: {
      PATH: process.env.PATH,
      GIT_CONFIG_GLOBAL: "/dev/null",
      EMAIL: "a@example.com",
      GIT_AUTHOR_NAME: "a",
      GIT_COMMITTER_NAME: "a",
    },
  });
const INIT = "git init -qb feature/heron; git add .; git commit -qm 'First words'";

/** Where a cache may end moves with the conversation, and is no part of what is cached. */
const toBytes = (part: unknown) => JSON.stringify(part, (key, value) => (key === "cache_control" ? undefined : value));

test.each(["anthropic", "openai"] as const)(
  "%s: each request begins with the bytes of the last, over steps, restarts and messages, whatever changes on disk",
  async (provider) => {
    const driver = await drive({
      provider,
      files: { "a.txt": "a", "AGENTS.md": "Use tabs." },
      script: [
        { calls: [sh("echo b > b.txt; git checkout -qb other")] },
        { calls: [sh("touch c.txt")] },
        "One.",
        "Two.",
        "Three.",
      ],
    });
    run(driver.workspace, `${INIT}; echo more >> a.txt`);
    const second = await driver.answer(await driver.run("Work"), "approve");
    const { session_id } = await driver.answer(second, "approve");
    await driver.restart();
    await driver.run({ message: "Go on", session_id });
    await driver.run({ message: "And on", session_id });

    const { requests } = driver.model;
    expect(requests).toHaveLength(5);
    for (const fact of [driver.workspace, "2030-01-01 (Tuesday)", "Branch: feature/heron", " M a.txt", "First words"])
      expect(requests[0].system).toContain(fact);
    const sent = requests.map(({ body: { tools, system, instructions, messages, input } }) =>
      toBytes([tools, system, instructions, messages ?? input]).slice(0, -2),
    );
    for (const [index, bytes] of sent.slice(0, -1).entries())
      expect(sent[index + 1].slice(0, bytes.length)).toBe(bytes);
    expect(toBytes(requests[3].messages).match(/Branch: other/g)).toHaveLength(1);
    expect(toBytes(requests[4].messages).match(/Branch: other/g)).toHaveLength(1);
  },
);

test("an edited AGENTS.md is read at the next message, and not in the middle of one", async () => {
  const driver = await drive({
    files: { "AGENTS.md": "Use tabs." },
    agent: { policy: { accept_drift: true } },
    script: [{ calls: [sh("touch x")] }, "One.", "Two."],
  });
  const held = await driver.run("Work");
  writeFileSync(join(driver.workspace, "AGENTS.md"), "Use spaces.");
  const { session_id } = await driver.answer(held, "approve");
  await driver.run({ message: "Go on", session_id });
  expect(driver.model.requests.map(({ system }) => /Use (tabs|spaces)/.exec(system)?.[1])).toEqual([
    "tabs",
    "tabs",
    "spaces",
  ]);
  expect(driver.model.requests[0].system).toContain("not a git repository");
});

test.each(["plain", "a=b", "\\xff"])(
  "reading git's state starts no monitor, hook or filter called %s",
  async (name) => {
    const driver = await drive({ files: { "a.txt": "a", "sub/b.txt": "b" }, script: ["Done."] });
    run(join(driver.workspace, "sub"), INIT);
    run(driver.workspace, `(${INIT}) 2>/dev/null; mkdir ../ran`);
    const mark = `touch ${driver.workspace}/../ran`;
    for (const dir of [".", "sub"]) {
      run(
        join(driver.workspace, dir),
        `name=$'${name}'; echo "* filter=$name" > .git/info/attributes
      git config "filter.$name.clean" '${mark}/clean; cat'; git config "filter.$name.required" true
      git config core.fsmonitor '${mark}/monitor'; mkdir -p .git/hooks
      printf '#!/bin/sh\\n${mark}/hook' > .git/hooks/post-index-change; chmod +x .git/hooks/*`,
      );
    }
    for (const file of ["a.txt", "sub/b.txt"]) utimesSync(join(driver.workspace, file), 1, 1);

    await driver.run("Look");
    expect(driver.model.requests[0].system).toContain("Branch: feature/heron");
    const listRan = () => readdirSync(join(driver.workspace, "../ran"));
    expect(listRan()).toEqual([]);
    run(driver.workspace, "git status");
    expect(listRan()).toEqual(["clean", "hook", "monitor"]);
  },
);

test("long lists of changes, commits and rules are cut, and an unfinished merge is named", async () => {
  const { changedFiles, commits, rules } = LIMITS.prompt;
  const allow = Array.from({ length: rules + 3 }, (_, index) => `tool${index}`);
  const agent = { policy: { preset: "read-only", allow, ask: ["npm publish"], deny: ["git push"] } } as const;
  const driver = await drive({ files: { a: "" }, agent, script: ["Done."] });
  run(
    driver.workspace,
    `${INIT}; for n in $(seq ${commits}); do git commit -q --allow-empty -m Later; done
    git checkout -q --detach; git rev-parse HEAD > .git/MERGE_HEAD; touch $(seq ${changedFiles + 2})`,
  );
  await driver.run("Look");
  const { system } = driver.model.requests[0];
  for (const part of [
    "HEAD is detached",
    "A merge is in progress",
    "    and 2 more",
    `\`tool${rules - 1}\` and 3 more`,
  ])
    expect(system).toContain(part);
  expect(system).toMatch(
    /only read.*\n.*\n.*wait for approval: `npm publish`.\n.*refused: `git push`.\n.*other command waits/,
  );
  expect(system).not.toContain("First words");
});

test("the status counts a changed file that policy keeps from the model, and does not name it", async () => {
  const agent = { policy: { deny: ["read:private/**"] } };
  const driver = await drive({ files: { "private/merger plan.md": "", "a.txt": "" }, agent, script: ["Done."] });
  run(driver.workspace, `${INIT}; echo more | tee a.txt private/*`);
  await driver.run("Look");
  expect(driver.model.requests[0].system).toContain(" M a.txt\n    and 1 more");
  expect(driver.model.requests[0].system).not.toContain("merger");
});

test("a skill that only the user can call reaches the model when a message or a steer calls it", async () => {
  const driver = await drive({
    files: { ".claude/skills/ship/SKILL.md": "---\ndisable-model-invocation: true\n---\nShip to $ARGUMENTS." },
    script: [{ calls: [sh("touch x")] }, "Done."],
  });
  const held = await driver.run("/ship staging");
  await driver.executions.steer(held.id, "/ship production");
  await driver.answer(held, "approve");
  const { system, task, messages } = driver.model.requests[1];
  expect(system).not.toContain("ship");
  expect(task).toMatch(/^\/ship staging\n.*Ship to staging\.$/s);
  expect(messages.at(-1)?.text).toContain("Ship to production.");
});

test("a steer that calls a skill still calls it when the next execution is the one to read it", async () => {
  const driver = await drive({
    files: { ".claude/skills/ship/SKILL.md": "Ship to $ARGUMENTS." },
    script: [{ calls: [sh("touch x")] }, "Done."],
  });
  const { id, session_id } = await driver.run("Work");
  await driver.executions.steer(id, "/ship production");
  await driver.executions.cancel(id);
  await driver.turn(id);
  await driver.run({ message: "Go on", session_id });
  expect(driver.model.requests[1].messages.at(-1)?.text).toMatch(/earlier request.*Ship to production\./s);
});
