import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startTestStack, tempDir, waitFor } from "../../support/index.js";
import { holdfast, startInTerminal } from "../pseudo-terminal.js";
import { report, shareStack, shell } from "../shared-stack.js";

const scene = shareStack();
const KEYS = "[y] approve";
const untilGo = "until [ -e go ]; do sleep 0.05; done";

test("a held command is shown with its directory, runs on one key, streams, and the run ends with its cost", async () => {
  const command = `printf 'early\\n'; ${untilGo}; exit 7`;
  const { inTerminal, task, cwd } = scene([{ text: "Let me look.", ...shell(command) }, "All done."]);
  const terminal = inTerminal(["run", task]);
  await terminal.shows("Let me look.", `│   ${command}`, `In: ${cwd}`, "Held: ", KEYS);
  terminal.type("y");
  await terminal.shows("│ early", "Running the command");
  writeFileSync(join(cwd, "go"), "");
  const { code, screen } = await terminal.finished;
  expect(code).toBe(0);
  expect(screen).toMatch(/└ exit 7\s+All done\.\s+✓ Completed in .* 2 steps · 240 tokens · \$0\.\d+/);
  expect(screen).toMatch(/holdfast run --session ses_\w+/);
  expect(screen).not.toMatch(/\[y\]|Ctrl-C to leave/);
  expect(terminal.terminal.modes.bracketedPasteMode).toBe(false);
});

test("keys typed before a prompt, and pastes into it, never answer it", async () => {
  const gate = {};
  const opened = new Promise((resolve) => {
    gate.resolve = resolve;
  });
  const { inTerminal, task, read } = scene([() => opened.then(() => shell("touch ran")), report]);
  const terminal = inTerminal(["run", task]);
  terminal.type("y");
  await terminal.shows("Working");
  terminal.type("y");
  gate.resolve();
  await terminal.shows(KEYS);
  terminal.type("\x1b[200~y\x1b[201~yy\r\x03");
  await terminal.shows("[d] detach");
  terminal.type("\x1b");
  await terminal.shows(KEYS);
  terminal.type("s");
  expect((await terminal.finished).screen).toContain("Skipped by");
  expect(read("ran")).toBeUndefined();
});

test("an inline edit runs in place of the command, and a rejection's reason reaches the model", async () => {
  const { inTerminal, task, read } = scene([shell("echo original > out"), shell("touch never"), report]);
  const terminal = inTerminal(["run", task]);
  await terminal.shows(KEYS);
  terminal.type("e");
  await terminal.shows("› echo original > out");
  terminal.type("\x17edited\r");
  await terminal.shows("│   touch never", KEYS);
  terminal.type("r");
  await terminal.shows("Tell the agent why");
  terminal.type("not today\r");
  expect((await terminal.finished).screen).toMatch(/Told: .*not\s+today/s);
  expect([read("out"), read("edited"), read("never")]).toEqual([undefined, "original\n", undefined]);
});

test("a command of several lines is edited in $EDITOR and shown again before it runs", async () => {
  const editor = join(
    tempDir({ editor: `printf '\\357\\273\\277echo one > out\\r\\necho 2 >> out\\r\\n' > "$1"` }),
    "editor",
  );
  const { inTerminal, task, read } = scene([shell("echo one > out\necho two >> out"), "Done."]);
  const terminal = inTerminal(["run", task], { env: { EDITOR: `sh ${editor}` } });
  await terminal.shows(KEYS);
  terminal.type("e");
  await terminal.shows("Run your edit instead?", "│   echo 2 >> out", "[y] approve the edit");
  terminal.type("n");
  expect(await terminal.shows("[e] edit")).toMatch(/echo 2 >> out.*echo two >> out/s);
  terminal.type("e");
  await terminal.shows("[y] approve the edit");
  expect(read("out")).toBeUndefined();
  terminal.type("y");
  await terminal.finished;
  expect(read("out")).toBe("one\n2\n");
});

test("an edit that policy denies is refused, and the offer is asked again", async () => {
  const files = { "agent.yaml": "policy: { deny: [rm] }", keep: "" };
  const { inTerminal, task, read } = scene([shell("touch ran"), "Done."], files);
  const terminal = inTerminal(["run", task, "--agent", "agent.yaml"]);
  await terminal.shows(KEYS);
  terminal.type("e");
  await terminal.shows("› touch ran");
  terminal.type("\x15rm keep\r");
  await terminal.shows("✗", KEYS);
  terminal.type("y");
  await terminal.finished;
  expect([read("keep"), read("ran")]).toEqual(["", ""]);
});

test("approve all answers the calls beside it and after it", async () => {
  const { inTerminal, task, read } = scene([shell("touch a", "touch b"), shell("touch c"), "Done."]);
  const terminal = inTerminal(["run", task]);
  await terminal.shows("[a] approve all");
  terminal.type("a");
  expect((await terminal.finished).code).toBe(0);
  expect(["a", "b", "c"].map(read)).toEqual(["", "", ""]);
});

test("always allow stores a rule that can be checked, listed and revoked", async () => {
  const { inTerminal, task, cli } = scene([shell("uname"), shell("uname"), "Done."]);
  const terminal = inTerminal(["run", task]);
  await terminal.shows("would add the rule: ", "[w] always allow");
  terminal.type("w");
  expect((await terminal.finished).code).toBe(0);
  expect((await cli(["policy", "check", "uname"])).stdout).toMatch(/^allow: /);
  const [id] = /rul_\w+/.exec((await cli(["policy", "list"])).stdout);
  await cli(["policy", "revoke", id]);
  expect((await cli(["policy", "check", "uname"])).stdout).toMatch(/^ask: /);
});

test("a changed workspace is named, and one key accepts drift for the rest of the execution", async () => {
  const { inTerminal, task, cwd, read } = scene([shell("sh deploy.sh"), shell("touch second"), "Done."], {
    "deploy.sh": "true",
  });
  const terminal = inTerminal(["run", task]);
  await terminal.shows(KEYS);
  writeFileSync(join(cwd, "deploy.sh"), "touch first");
  terminal.type("y");
  await terminal.shows("The workspace changed", "Changed: deploy.sh", "[d] approve, and accept");
  expect(read("first")).toBeUndefined();
  terminal.type("d");
  await terminal.shows("│   touch second", KEYS);
  writeFileSync(join(cwd, "deploy.sh"), "changed again");
  terminal.type("y");
  expect((await terminal.finished).code).toBe(0);
  expect([read("first"), read("second")]).toEqual(["", ""]);
});

test("an unknown outcome has its own wording and cannot be answered for all", async () => {
  // The command ends its own supervisor, so nobody records its exit.
  const { inTerminal, task, read } = scene([shell("echo x >> log; kill -9 $PPID $$"), "Done."]);
  const terminal = inTerminal(["run", task]);
  await terminal.shows(KEYS);
  terminal.type("y");
  const screen = await terminal.shows("Nobody saw this command end", "[y] run it again", "[s] carry on without it");
  expect(screen).not.toContain("[a]");
  terminal.type("s");
  expect((await terminal.finished).code).toBe(0);
  expect(read("log")).toBe("x\n");
});

test("a prompt outlives a restart of the control plane, and goes away when someone else decides", async () => {
  // A stack of its own: what a test restarts ends with that test.
  const { temporal } = scene([]).stack;
  const stack = await startTestStack({ temporal, script: [{ text: "Only once.", ...shell(untilGo) }, "Done."] });
  const { workspace: cwd, env } = stack;
  const terminal = startInTerminal(`exec ${holdfast("run", "task", "--preset", "ask")}`, { cwd, env });
  await terminal.shows(KEYS);
  await stack.server.kill();
  await stack.server.start();
  await stack.decide((await stack.client.approvals.list()).items[0]);
  expect(await terminal.shows("Approved by", "Running the command")).not.toContain(KEYS);
  writeFileSync(join(cwd, "go"), "");
  const { code, screen } = await terminal.finished;
  expect([code, screen.match(/Only once\./g).length]).toEqual([0, 1]);
});

test("Ctrl-C can detach, which leaves the offer open, or cancel", async () => {
  const { inTerminal, task, latest } = scene([shell("true"), "Done."]);
  const first = inTerminal(["run", task]);
  await first.shows(KEYS);
  first.type("\x03");
  await first.shows("[d] detach");
  first.type("d");
  expect(await first.finished).toMatchObject({ code: 0, screen: expect.stringContaining("holdfast watch aex_") });

  const second = inTerminal(["watch"]);
  await second.shows(KEYS);
  second.type("\x03");
  await second.shows("[c] cancel");
  second.type("c");
  expect((await second.finished).code).toBe(130);
  expect((await latest()).phase).toBe("CANCELLED");
});

test("escapes in model text, a command and its output stay text, in a narrow terminal without colour", async () => {
  const command = "printf '\\033[2Jout\\n' #\r\u202eharmless";
  const { inTerminal, task } = scene([{ text: "Hi\x1b]0;title\x07", ...shell(command) }, "Done."]);
  const terminal = inTerminal(["run", task], { columns: 30, env: { NO_COLOR: "1" } });
  await terminal.shows("Hi⟨ESC⟩]0;title⟨U+0007⟩", "⟨CR⟩⟨U+202E⟩harmless", KEYS);
  terminal.type("y");
  expect((await terminal.finished).screen).toContain("│ ⟨ESC⟩[2Jout");
  const sequences = terminal.output.stdout.split("\x1b").slice(1);
  expect(sequences.filter((sequence) => /^(\]|\[2J|\[[\d;]*m)/.test(sequence))).toEqual([]);
});

test("a task from a pipe still asks at the terminal, and the terminal is left as it was found", async () => {
  const { inShell, task, read } = scene([shell("touch ran"), "Done."]);
  const terminal = inShell(`stty -g > before; echo ${task} | ${holdfast("run", "-")}; stty -g > after`);
  await terminal.shows(KEYS);
  terminal.type("y");
  await terminal.finished;
  expect([read("ran"), read("after")]).toEqual(["", read("before")]);
});

test("`approve` shows the call and asks, and gives up when someone else decides", async () => {
  const { inTerminal, submit, offers, stack, read } = scene([shell("touch a", "touch b"), "Done."]);
  await submit();
  const [first, second] = await offers();
  const approving = inTerminal(["approve", first.id.slice(0, 10)]);
  await approving.shows("│   touch a", KEYS);
  approving.type("y");
  expect((await approving.finished).code).toBe(0);

  const late = inTerminal(["approve"]);
  await late.shows("│   touch b", KEYS);
  await stack.decide(second, "skip");
  expect(await late.finished).toMatchObject({ code: 1, screen: expect.stringContaining("already skipped") });
  await waitFor("the approved command to run", () => read("a") === "");
});

test("long output is folded in the live view, and the command that it names pages all of it", async () => {
  const { inTerminal, task, read } = scene([shell("seq 200"), "Done."], { "a.yaml": "policy: { default: allow }" });
  const { screen } = await inTerminal(["run", task, "--agent", "a.yaml"]).finished;
  const [, command] = /… 150 more lines; see all: holdfast (.*)/.exec(screen);
  await inTerminal(command.split(" "), { env: { PAGER: "cat > paged" } }).finished;
  expect(read("paged").split("\n")).toHaveLength(201);
});

test("under a two-person rule the prompt is answered once, and the run waits for the other approver", async () => {
  const files = { "a.yaml": "policy: { approvers: 2 }" };
  const { inTerminal, task, cli, offers, read } = scene([shell("touch ran"), "Done."], files);
  const terminal = inTerminal(["run", task, "--agent", "a.yaml"]);
  await terminal.shows("Needs 2 approvers", KEYS);
  terminal.type("y");
  expect(await terminal.shows("another approver is needed", "Waiting for approval")).not.toContain(KEYS);
  expect(read("ran")).toBeUndefined();
  const token = (await cli(["tokens", "create", "approver-1", "--role", "approver"])).stdout.trim();
  await cli(["approve", "--binding", (await offers())[0].binding], { env: { HOLDFAST_TOKEN: token } });
  expect((await terminal.finished).screen).toContain("Approved by approver-1");
  expect(read("ran")).toBe("");
});
