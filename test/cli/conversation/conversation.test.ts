import { execSync } from "node:child_process";
import { expect, test } from "vitest";
import { LIMITS } from "../../../src/domain/limits.js";
import { holdfast } from "../pseudo-terminal.js";
import { shareStack, shell } from "../shared-stack.js";

const scene = shareStack();
const READY = "· /help";
const KEYS = "[y] approve";
const repeatMessage = ({ messages }) => `Heard: ${messages.at(-1).text}`;

test("letters of a message never answer an approval, which comes back whole once the message is sent", async () => {
  const held = {};
  const reply = new Promise((resolve) => {
    held.open = () => resolve(shell("touch ran # \x1b[2K"));
  });
  const { inTerminal, task, read, offers, stack } = scene([
    () => reply,
    ({ messages }) => JSON.stringify(messages.at(-1)),
  ]);
  const terminal = inTerminal([]);
  await terminal.shows(READY);
  terminal.type(`${task}\r`);
  await terminal.shows("Working");
  terminal.type("sta");
  await terminal.shows("› sta");
  held.open();
  await terminal.shows("Send or clear this message to answer");
  terminal.type("y");
  expect(await terminal.shows("› stay")).not.toContain(KEYS);
  terminal.type("\r");
  await terminal.shows("│   touch ran # ⟨ESC⟩[2K", KEYS);

  // A sentence that is begun at the prompt, or pasted there, is a message too.
  for (const begun of ["h", "\x1b[200~y\x1b[201~"]) {
    terminal.type(begun);
    await terminal.shows("Send or clear this message to answer");
    terminal.type("\x7f");
    await terminal.shows(KEYS);
  }

  terminal.type("\x14");
  await terminal.shows("Press Esc to answer");
  terminal.type("y");
  await terminal.shows("› y");
  terminal.type("\x7f");
  await terminal.shows("Press Esc to answer");
  terminal.type("\x1b");
  await terminal.shows(KEYS);

  await stack.decide((await offers())[0], "skip");
  expect(await terminal.shows("Skipped by", '"stay"', "Completed", READY)).not.toContain(KEYS);
  expect(read("ran")).toBeUndefined();
  terminal.type("\x04");
  expect((await terminal.finished).code).toBe(0);
  expect(terminal.terminal.modes.bracketedPasteMode).toBe(false);
});

test("/diff shows the changes, model and mode change between messages, a skill is called, and a plan is approved", async () => {
  const write = { calls: [{ name: "write_file", args: { file_path: "a.txt", content: "new\n" } }] };
  const skill = "---\nname: greet\ndescription: Says hello\n---\nSay hello to $ARGUMENTS.";
  const { inTerminal, task, stack } = scene([write, "**Written.**", repeatMessage, "Carried out."], {
    "a.txt": "old\n",
    ".claude/skills/greet/SKILL.md": skill,
  });
  const terminal = inTerminal([]);
  await terminal.shows(`work · $0.00 ${READY}`);
  terminal.type(`${task}\r`);
  expect(await terminal.shows("  Written.", "Completed")).toMatch(
    /anthropic:claude-sonnet-5-5 · work · \$0\.0008 · context 120 \(0%\)/,
  );
  terminal.type("/diff\r");
  await terminal.shows("  -old\n  +new");

  terminal.type("/model acme:one\r");
  await terminal.shows("acme:one · work");
  terminal.type("hello\r");
  await terminal.shows("names no provider", "The message was not sent");
  terminal.type("/mode sleep\r");
  await terminal.shows("Choose one of: work, plan.");
  terminal.type("/model anthropic:claude-haiku-4-5\r");
  await terminal.shows("claude-haiku-4-5 · work");
  terminal.type("/mode plan\r");
  await terminal.shows("claude-haiku-4-5 · plan");
  terminal.type("/greet Ada\r");
  await terminal.shows("Say hello to Ada.");
  const [latest] = (await stack.client.executions.list()).items;
  expect((await stack.client.executions.get(latest.id)).mode).toBe("plan");
  expect(stack.model.requests.at(-1).model).toBe("claude-haiku-4-5");

  await terminal.shows("Carry out this plan?");
  terminal.type("n");
  await terminal.shows("/plan to decide");
  terminal.type("/plan\r");
  await terminal.shows("Carry out this plan?");
  terminal.type("y");
  await terminal.shows("Carried out.", "claude-haiku-4-5 · work");
});

test("rejoining shows the latest messages, then one sent from elsewhere, and /new starts afresh", async () => {
  const count = LIMITS.cli.replayedExecutions + 1;
  const { inShell, cwd, task, stack, submit } = scene(Array(count + 1).fill(({ step }) => `Reply ${step + 1}.`));
  const { session_id } = await submit();
  for (let sent = 1; sent < count; sent++) await stack.submit("more", { session_id });
  const terminal = inShell(`cd .. && exec ${holdfast("-c", "-w", cwd)}`);
  expect(await terminal.shows("1 earlier message", "Reply 2.", `Reply ${count}.`)).not.toContain("Reply 1.");
  await stack.submit("from the inbox", { session_id });
  await terminal.shows("› from the inbox", `Reply ${count + 1}.`);

  terminal.type("/model anthropic:claude-haiku-4-5\r");
  await terminal.shows("claude-haiku-4-5 · work");
  terminal.type("/clear\r");
  await terminal.shows(`claude-haiku-4-5 · work · $0.00 ${READY}`);
  terminal.type(`${task} anew\r`);
  await terminal.shows("Reply 1.");
  const [latest] = (await stack.client.executions.list()).items;
  expect(latest.session_id).not.toBe(session_id);
  expect(latest.workspace.path).toBe(cwd);
});

test("a message steers the work that another terminal has just begun, and Ctrl-D leaves at its prompt", async () => {
  const { inTerminal, task, stack } = scene(["First.", shell("touch ran")]);
  const terminal = inTerminal([`${task} given as an argument`], { columns: 60 });
  await terminal.shows("First.", "Completed", "context 120 (0%)", "/help");
  const [{ session_id }] = (await stack.client.executions.list()).items;
  await stack.submit("from elsewhere", { session_id });
  terminal.type("and this\r");
  await terminal.shows("› from elsewhere", "› and this", KEYS, "Ctrl-T to write a message");
  terminal.type("\x04");
  expect(await terminal.finished).toEqual({ code: 0, screen: expect.stringContaining("The agent goes on") });
  expect((await stack.client.executions.list({ session_id })).items).toHaveLength(2);
});

test.each(["SIGINT", "SIGHUP"])("%s leaves the terminal as it was", async (signal) => {
  const { inShell, read } = scene([]);
  const terminal = inShell(`sh -c 'echo $$ > pid; exec "$@"' - ${holdfast()}; echo ended`);
  await terminal.shows(READY);
  process.kill(Number(read("pid")), signal);
  expect(await terminal.shows("ended")).not.toContain(READY);
  expect(terminal.terminal.modes.bracketedPasteMode).toBe(false);
  expect(terminal.output.stdout.split("\x1b[?25").at(-1)).toMatch(/^h/);
});

test("a project's file is trusted, and a worktree is worked in and rejoined from the checkout", async () => {
  const { inTerminal, task, cwd, read } = scene([shell("touch made"), "Made."], {
    ".holdfast/agent.yaml": "policy:\n  allow: [touch]\n",
  });
  const commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm First";
  execSync(commit, { cwd });
  const first = inTerminal(["--worktree", task]);
  await first.shows("[y] trust it");
  first.type("y");
  await first.shows("Made.", "Completed", `holdfast/${task}`);
  first.type("\x04");
  expect((await first.finished).screen).toContain("holdfast apply");
  expect(read("made")).toBeUndefined();
  await inTerminal(["-c"]).shows(`Holdfast in a worktree of ${cwd}`, "Made.");
});

test("a person who is no operator talks in an empty workspace, and is told a way back that finds it", async () => {
  const { inTerminal, task, stack } = scene(["Hello."]);
  const { token } = await stack.client.tokens.create({ name: "ada", role: "submitter" });
  const options = { env: { HOLDFAST_TOKEN: token } };
  const first = inTerminal(["chat", task], options);
  await first.shows("empty workspace", "Hello.", "Completed");
  first.type("\x04");
  const [, wayBack] = /Come back: holdfast ([^,\n]+)/.exec((await first.finished).screen);
  expect(wayBack).toMatch(/^-s /);
  await inTerminal(wayBack.split(" "), options).shows("Hello.", READY);
});
