// The commands as a script uses them: with no terminal.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { afterThisTest, startProcess, tempDir } from "../../support/index.js";
import { holdfast } from "../pseudo-terminal.js";
import { report, shareStack, shell } from "../shared-stack.js";

const scene = shareStack();
const ALLOW = { "agent.yaml": "policy: { default: allow }" };

test("a held run exits 3 with commands that decide it, and a decision needs the binding", async () => {
  const { cli, task, read } = scene([shell("echo x >> log"), "Finished."]);
  const held = await cli(["run", task]);
  expect(held.code).toBe(3);
  expect(held.stdout).toContain("│   echo x >> log");
  expect(held.stdout).not.toContain("\x1b");

  const [, id, binding] = /holdfast approve (\S+) --binding (\S+)/.exec(held.stdout);
  expect((await cli(["approvals"])).stdout).toContain(`holdfast reject ${id} --binding ${binding}`);
  expect(await cli(["approve", id], { input: "y\n" })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(binding),
  });
  expect((await cli(["approve", id, "--binding", "wrong"])).code).toBe(1);
  expect(read("log")).toBeUndefined();

  expect((await cli(["approve", id, "--binding", binding])).code).toBe(0);
  expect(await cli(["watch"])).toMatchObject({ code: 0, stdout: expect.stringContaining("Finished.") });
  expect(read("log")).toBe("x\n");
});

test("--json prints the API's own shapes, and an edit and a comment reach the model", async () => {
  const { cli, task, stack, read } = scene([shell("touch a", "touch b"), report]);
  const json = async (...args) => JSON.parse((await cli([...args, "--json"])).stdout);
  const execution = await json("run", task);
  const [first, second] = execution.pending_approvals;
  expect(await json("approvals")).toEqual(await stack.client.approvals.list());
  expect(await json("approvals", "TOUCH", "B", "--state", "approval")).toMatchObject({ items: [{ id: second.id }] });
  expect(await json("approve", first.id, "--binding", first.binding, "--command", "touch c")).toMatchObject({
    state: "approved",
    args: { command: "touch a" },
    edited_args: { command: "touch c" },
  });
  await cli(["reject", second.id, "--binding", second.binding, "--comment", "use c"]);

  const ended = await json("watch", execution.id);
  expect(ended.result).toMatch(/touch c.*use c/s);
  expect(["a", "b", "c"].map(read)).toEqual([undefined, undefined, ""]);
  expect(await json("status", execution.session_id)).toEqual(await stack.client.executions.get(execution.id));
  expect(await json("list", "--limit", "1")).toEqual(await stack.client.executions.list({ limit: 1 }));
  const filters = ["--state", "completed", "--person", "Owner", "--since", "2020-01-01", "--repo", "."];
  const found = await json("list", "touch c", ...filters);
  expect(found).toMatchObject({ items: [{ id: execution.id }] });
  expect((await cli(["status", execution.id])).stdout).toMatch(/\$ touch c\n +edited from +touch a/);

  const lines = async (...args) => (await cli(args)).stdout.trim().split("\n").map(JSON.parse);
  const events = await lines("watch", execution.id, "--events");
  expect(events.map(({ id }) => id)).toEqual(Array.from({ length: ended.last_event_id }, (_, index) => index + 1));
  expect((await lines("audit", execution.id)).map(({ binding }) => binding)).toContain(second.binding);
});

test("--wait follows while someone else decides", async () => {
  const { stack, task, cwd, offers } = scene([shell("true"), "Done."]);
  const waiting = stack.startCli(["run", task, "--wait"], { cwd });
  await waiting.waitForOutput("Run this command?");
  await stack.decide((await offers())[0]);
  expect((await waiting.finished).code).toBe(0);
});

test("a task comes from standard input with its attachment, and --session goes on in the same workspace", async () => {
  const seen = ({ messages }) => `Saw ${messages[0].media}`;
  const png = Buffer.from("89504e470d0a1a0a", "hex");
  const { cli, task, cwd } = scene([seen, ({ messages }) => `Then ${messages.at(-1).text}`], { "shot.jpg": png });
  const first = await cli(["run", "-", "--attach", "shot.jpg"], { input: `\ufeff${task}\r\n` });
  expect(first.stdout).toContain("Saw image/png");
  const [, session] = /--session (\S+)/.exec(first.stdout);
  const second = await cli(["run", "--session", session, "--json", "and", "more"], { cwd: "/" });
  expect(JSON.parse(second.stdout)).toMatchObject({
    result: expect.stringContaining("and more"),
    workspace: { path: cwd },
  });
});

test("attachments that are too large together are refused with the limit", async () => {
  const large = Buffer.alloc(10 * 2 ** 20);
  const { cli, task } = scene([], { a: large, b: large });
  const refused = await cli(["run", task, "--attach", "a", "--attach", "b"]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("over the limit of 16 MiB") });
});

test("a failure and a limit exit 1 and say why", async () => {
  const failing = scene([{ error: { status: 401 } }]);
  const failed = await failing.cli(["run", failing.task]);
  expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining("ANTHROPIC_API_KEY") });

  const limited = scene([shell("true"), "Done."], { "a.yaml": "policy: {default: allow}\nlimits: {max_steps: 1}" });
  const stopped = await limited.cli(["run", limited.task, "--agent", "a.yaml"]);
  expect(stopped).toMatchObject({ code: 1, stdout: expect.stringContaining("Stopped at a limit") });
});

test("pause, steer, resume and cancel find the only execution that they could mean", async () => {
  const untilGo = "echo started; until [ -e go ]; do sleep 0.05; done";
  const heard = ({ messages }) => ({
    text: `Heard ${JSON.stringify(messages).includes("turn left")}`,
    ...shell("sleep 600"),
  });
  const { cli, task, stack, cwd } = scene([shell(untilGo), heard], ALLOW);
  const id = (await cli(["run", task, "--agent", "agent.yaml", "--detach"])).stdout.trim();
  const watching = stack.startCli(["watch", id]);
  await watching.waitForOutput("│ started");
  await cli(["pause"]);
  await cli(["steer", "turn", "left"]);
  writeFileSync(join(cwd, "go"), "");
  await watching.waitForOutput("Paused.");
  expect((await cli(["list", "--phase", "paused"])).stdout).toContain(task);
  await cli(["resume"]);
  await watching.waitForOutput(/Heard true.*sleep 600/s);
  await cli(["cancel"]);
  expect((await watching.finished).code).toBe(130);
});

test("with two candidates a missing id is refused, and an unknown id is one sentence", async () => {
  const { cli, submit, stack } = scene([shell("true")]);
  for (const { id } of [await submit(), await submit()]) await stack.waitForApprovals(id);
  expect(await cli(["cancel"])).toMatchObject({ code: 2, stderr: expect.stringMatching(/name one: aex_\w+, aex_\w+/) });
  expect(await cli(["status", "aex_nope"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^holdfast: .*\n$/),
  });
});

test("large output is paged whole, escaped unless raw, and a reader may leave early", async () => {
  const { cli, task, stack } = scene([shell("printf '\\033[1m'; seq 300000"), "Done."], ALLOW);
  await cli(["run", task, "--agent", "agent.yaml", "--json"]);
  const numbers = Array.from({ length: 300_000 }, (_, index) => `${index + 1}\n`).join("");
  expect((await cli(["output"])).stdout === `⟨ESC⟩[1m${numbers}`).toBe(true);
  expect((await cli(["output", "--raw", "--offset", "1", "--limit", "7"])).stdout).toBe("[1m1\n2\n");
  const early = startProcess("bash", ["-o", "pipefail", "-c", `${holdfast("output")} | head -2`], { env: stack.env });
  expect(await early.finished).toMatchObject({ code: 0, stderr: "" });
});

test("a submit whose answer is lost is sent again and makes one execution", async () => {
  const { cli, task, stack } = scene(["Done."]);
  let submits = 0;
  const proxy = createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const reply = await fetch(stack.url + request.url, { method, headers, body });
    if (method === "POST" && ++submits === 1) response.destroy();
    else response.writeHead(reply.status).end(await reply.text());
  }).listen(0, "127.0.0.1");
  afterThisTest(() => void proxy.close());
  await once(proxy, "listening");
  const env = { HOLDFAST_URL: `http://127.0.0.1:${proxy.address().port}`, HOLDFAST_TOKEN: stack.token };
  expect((await cli(["run", task, "--detach"], { env })).code).toBe(0);
  const { items } = await stack.client.executions.list();
  expect([submits, items.filter(({ title }) => title === task).length]).toEqual([2, 1]);
});

test("a stored agent runs with an instance's variable and secret, which is never printed", async () => {
  const agent = "policy: { default: allow }\nsecrets: { KEY: { commands: [sh use.sh] } }";
  const files = { "agent.yaml": agent, "use.sh": 'echo "$REGION $KEY" | tee out' };
  const { cli, task, read } = scene([shell("sh use.sh"), "Done."], files);
  const agentId = (await cli(["agents", "create", "agent.yaml"])).stdout.trim();
  const create = ["instances", "create", agentId, "--var", "REGION=eu=1", "--secret-stdin", "KEY"];
  const instanceId = (await cli(create, { input: "s3cret-value\r\n" })).stdout.trim();
  const ran = await cli(["run", task, "--agent", instanceId]);
  expect(read("out")).toBe("eu=1 s3cret-value\n");

  await cli(["instances", "update", instanceId, "--secret", "NEW", "--unset-var", "REGION"], {
    env: { NEW: "other-1" },
  });
  const shown = await cli(["instances", "show", instanceId, "--json"]);
  expect(JSON.parse(shown.stdout)).toMatchObject({ secret_names: ["KEY", "NEW"] });
  expect(ran.stdout + shown.stdout).not.toMatch(/s3cret-value|other-1|REGION"/);
  await cli(["instances", "delete", instanceId]);
  await cli(["agents", "delete", agentId]);
  expect(await cli(["agents"])).toMatchObject({ code: 0, stdout: "" });
});

test("a submitter's token runs in a workspace of its own, until it is revoked", async () => {
  const { cli, task, cwd } = scene(["Done."]);
  const { id, token } = JSON.parse((await cli(["tokens", "create", "ci", "--role", "submitter", "--json"])).stdout);
  const env = { HOLDFAST_TOKEN: token };
  const execution = JSON.parse((await cli(["run", task, "--json"], { env })).stdout);
  expect(execution).toMatchObject({ phase: "COMPLETED", submitted_by: "ci" });
  expect(execution.workspace.path).not.toBe(cwd);
  await cli(["tokens", "revoke", id]);
  expect((await cli(["tokens"])).stdout).toMatch(/revoked\s+ci/);
  expect((await cli(["list"], { env })).code).toBe(1);
});

test("a submitter is refused in a repository, and told elsewhere, that the run would not have their files", async () => {
  const { cli, task, cwd, stack } = scene(["Done."]);
  const env = { HOLDFAST_TOKEN: (await stack.client.tokens.create({ name: "dev", role: "submitter" })).token };
  expect(await cli(["run", task], { env })).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/empty workspace/),
  });
  execFileSync("git", ["init", "--quiet"], { cwd });
  for (const command of [["run"], ["schedule", "create", "daily", "--cron", "@daily"]]) {
    const refused = await cli([...command, task], { env });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/empty workspace.*--repo.*--empty/) });
  }
  expect(await cli(["run", task, "--empty"], { env })).toMatchObject({ code: 0, stderr: "" });
});

test("a session stays in plan mode until --no-plan", async () => {
  const { cli, task, latest } = scene(["Done."]);
  expect((await cli(["run", task, "--plan"])).stdout).toMatch(/Carry it out: holdfast plan aex_/);
  const followUp = ["run", task, "--json", "--session", (await latest()).session_id];
  expect(JSON.parse((await cli(followUp)).stdout).mode).toBe("plan");
  expect(JSON.parse((await cli([...followUp, "--no-plan"])).stdout).mode).toBe("work");
});

test("changes are shown escaped, handed back as a patch, forked, kept and discarded", async () => {
  const edit = "echo new > a.txt; printf '\\033[2Jb\\n' > b.txt; echo c > c.txt";
  const { cli, task, read } = scene([shell(edit), "Done."], { ...ALLOW, "a.txt": "old\n" });
  const [, id] = /Review 3 changed files: holdfast diff (\S+)/.exec(
    (await cli(["run", task, "-a", "agent.yaml"])).stdout,
  );
  expect((await cli(["diff"])).stdout).toMatch(/-old\n\+new\n.*\+⟨ESC⟩\[2Jb\n/s);
  expect((await cli(["diff", id, "a.txt", "--stat"])).stdout).toMatch(/\nmodified +\+1 -1 +undecided +a\.txt\n$/);

  const elsewhere = tempDir({ "a.txt": "old\n" });
  execFileSync("git", ["apply"], { cwd: elsewhere, input: (await cli(["diff", "--patch"])).stdout });
  expect(readFileSync(join(elsewhere, "b.txt"), "utf8")).toBe("\x1b[2Jb\n");
  const [, forked] = /into (.*)\n.*holdfast run --session ses_/.exec((await cli(["fork", id])).stdout);
  expect(readFileSync(join(forked, "a.txt"), "utf8")).toBe("new\n");

  expect((await cli(["discard"])).code).toBe(2);
  expect((await cli(["keep", "c.txt"])).stdout).toBe("Kept c.txt\n");
  const { stdout: discarded } = await cli(["discard", id]);
  const [, undo = ""] =
    /^Discarded a.txt\nDiscarded b.txt\nTo undo this discard: holdfast (.*)\n$/.exec(discarded) ?? [];
  expect((await cli(undo.split(" "))).stdout).toBe("Brought back a.txt\nBrought back b.txt\n");
  await cli(["discard", id]);
  expect(["a.txt", "b.txt", "c.txt"].map(read)).toEqual(["old\n", undefined, "c\n"]);
});

test("work in a clone is pushed as a branch, through the gate", async () => {
  const runLastLine = ({ messages }) => shell(messages.at(-1).text.split("\n").at(-1));
  const { cli, task, cwd } = scene([shell("echo new > a.txt"), "Done.", runLastLine, "Pushed."]);
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=ci", "-c", "user.email=ci@example.com", ...args], { cwd });
  git("init", "-q", "origin");
  git("-C", "origin", "commit", "-q", "--allow-empty", "-m", "first");
  const approveAndFinish = async ({ code, stdout }) => {
    expect(code).toBe(3);
    await cli(/holdfast (approve .*)/.exec(stdout)[1].split(" "));
    return JSON.parse((await cli(["watch", "--json"])).stdout);
  };
  const { id } = await approveAndFinish(await cli(["run", task, "--repo", "origin"]));
  await approveAndFinish(await cli(["push", id, "--branch", "fix"]));
  expect(String(git("-C", "origin", "show", "fix:a.txt"))).toBe("new\n");
});

test("--plan only reads, and --output-schema gives a validated result", async () => {
  const submit = (result) => ({ calls: [{ name: "submit_result", args: { result } }] });
  const schema = '{"type": "object", "required": ["fix"], "properties": {"fix": {"const": null}}}';
  const script = [shell("touch x"), submit({ fix: 1 }), submit({ fix: null }), "Done."];
  const { cli, task, read } = scene(script, { "schema.json": `\ufeff${schema}` });
  const { code, stdout } = await cli(["run", task, "--plan", "--output-schema", "schema.json"]);
  expect([code, read("x")]).toEqual([0, undefined]);
  expect(stdout).toMatch(/does not fit the schema.*"fix": null/s);
});

test("running a task loads no model client, Temporal or SQLite", async () => {
  const { cli, task } = scene(["Done."]);
  // Coverage names every script that the process loaded.
  const coverage = tempDir();
  expect((await cli(["run", task], { env: { NODE_V8_COVERAGE: coverage } })).code).toBe(0);
  const files = readdirSync(coverage)
    .flatMap((name) => JSON.parse(readFileSync(join(coverage, name), "utf8")).result)
    .flatMap(({ url }) => (url.startsWith("file:") && !url.includes("[eval") ? [new URL(url)] : []));
  expect(files.length).toBeGreaterThan(1);
  const isHeavy = (file) =>
    /@temporalio|sqlite|langchain/.test(file.pathname) || readFileSync(file, "utf8").includes("lc_serializable");
  expect(files.filter(isHeavy).map(String)).toEqual([]);
});
