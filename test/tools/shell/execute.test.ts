import { chmodSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { LIMITS } from "../../../src/domain/limits.js";
import { outputBlobKey } from "../../../src/store/blobs/blobs.js";
import { executeArguments } from "../../../src/tools/shell/execute.js";
import { contextOf, createRig, isAlive, until, waitFor } from "../../shell/rig.js";
import { readTree } from "../../support/index.js";

const MIB = 1024 * 1024;

test("a command runs in the workspace and gives its output, in order, and its exit code", async () => {
  const rig = createRig({ homeName: `a long home's name ${"x".repeat(150)}` });
  const { run, execute } = await rig.worker();
  expect(await run("pwd; echo two >&2; echo three > /dev/stderr; printf four > /dev/stdout; exit 7")).toEqual({
    kind: "finished",
    text: `${rig.workspaceDir}\ntwo\nthree\nfour\n[exit code 7]`,
    exitCode: 7,
  });
  expect(await run("kill -TERM $$")).toMatchObject({ text: "[exit code 143, ended by SIGTERM]", exitCode: 143 });
  expect(await run("-x")).toMatchObject({ exitCode: 127 });
  expect(execute.describe({ command: "ls" })).toBe("Execute command: ls");
  expect(await execute.effect({ command: "ls" })).toEqual({ kind: "shell", command: "ls", confinement: "none" });
});

test("one supervisor serves many commands at once, and each gets its own output", async () => {
  const { run } = await createRig().worker();
  const results = await Promise.all(Array.from({ length: 40 }, (_, index) => run(`echo ${index} $PPID`)));
  const supervisor = results[0].text.split(/\s/)[1];
  expect(results.map(({ text }) => text)).toEqual(results.map((_, index) => `${index} ${supervisor}\n[exit code 0]`));
});

test("a background child does not delay the result, may go on writing, and lives until the execution ends", async () => {
  const rig = createRig();
  const { run, shell } = await rig.worker();
  const child = `(${waitFor("go")}; head -c 1000000 /dev/zero && echo 1 > wrote; sleep 600)`;
  expect((await run(`${child} & echo $! > pid; echo started`)).text).toBe("started\n[exit code 0]");
  rig.touch("go");
  await until(() => rig.read("wrote"));
  const pid = await rig.pidIn("pid");
  expect(await isAlive(pid)).toBe(true);
  await shell.stopExecution("ses_1", "aex_1");
  expect(await isAlive(pid)).toBe(false);
});

test("nothing waits for a terminal, an editor or a pager", async () => {
  const { run } = await createRig().worker();
  expect((await run("cat; read x; echo $?; (: < /dev/tty) 2>/dev/null || echo no tty")).text).toBe(
    "1\nno tty\n[exit code 0]",
  );
  const git = "git -c user.name=ci -c user.email=ci@example.com -c core.editor='sleep 600' -c core.pager='sleep 600'";
  const result = await run(`git init -q; touch a; git add a; ${git} commit || ${git} commit -qm one; ${git} -p log`);
  expect(result.text).toMatch(/Please supply the message.*\n {4}one\n\[exit code 0\]$/s);
});

test.runIf(process.platform === "linux")("neither a command nor its supervisor inherits from the worker", async () => {
  vi.stubEnv("ANTHROPIC_API_KEY", "sk-from-the-worker");
  vi.stubEnv("HOLDFAST_DATABASE_URL", "postgres://from-the-worker");
  const { run } = await createRig().worker();
  const { text } = await run("env; tr '\\0' '\\n' < /proc/$PPID/environ");
  vi.unstubAllEnvs();
  expect(text).toContain("GIT_TERMINAL_PROMPT=0");
  expect(text).not.toContain("from-the-worker");
  expect((await run("ls /proc/$$/fd; :")).text).toBe("0\n1\n2\n[exit code 0]");
});

test("a bash that the agent put on PATH is not the one that runs commands", async () => {
  const rig = createRig();
  writeFileSync(join(rig.workspaceDir, "bash"), "#!/bin/sh\necho planted\n");
  chmodSync(join(rig.workspaceDir, "bash"), 0o755);
  const { run } = await rig.worker({ environment: { PATH: `${rig.workspaceDir}:.:${process.env.PATH}` } });
  expect((await run("echo real")).text).toBe("real\n[exit code 0]");
});

test("bytes that are not UTF-8, and NUL, become visible text", async () => {
  const { run } = await createRig().worker();
  expect((await run("printf 'a\\0b\\377c\\303'")).text).toBe("a␀b\ufffdc\ufffd\n[exit code 0]");
});

test("2 GiB of output leaves memory, disk and the stream bounded, and gives head, tail and true size", async () => {
  const rig = createRig({ masked: { TOKEN: "a-secret-value" } });
  const { execute, newCall } = await rig.worker();
  const call = await newCall(`echo first; head -c ${2048 * MIB} /dev/zero; echo last; ps -o rss= -p $PPID > rss`);
  const context = contextOf();
  const result = await execute.run(call, context);

  expect(result.outputBytes).toBe(2048 * MIB + 11);
  expect(result.text).toMatch(/^first\n␀+\n\[… The output is 2147483659 bytes long.*\]\n␀+last\n\[exit code 0\]$/);
  expect(result.text.length).toBeLessThan(LIMITS.executions.resultChars);
  expect(context.streamed.length).toBeLessThan(0.26 * MIB);
  expect(context.streamed.match(/Live output stops here/g)).toHaveLength(1);
  expect(Number(rig.read("rss")) * 1024).toBeLessThan(300 * MIB);
  expect(statSync(join(rig.commandsDir, "call_1.1.spool")).size).toBeLessThan(16.1 * MIB);
  const kept = await rig.scope.blobs.read(outputBlobKey("ses_1", call.id), 15 * MIB, 50);
  expect(kept.bytes.toString()).toContain(`${2032 * MIB + 11} bytes were not kept`);

  const later = contextOf(context.offset);
  expect(await execute.recover(call, later)).toEqual(result);
  expect(later.streamed).toBe("");
});

test("long output can be paged back whole after its spool is released, and the claim stays", async () => {
  const rig = createRig();
  const { execute, readOutput, newCall } = await rig.worker();
  const call = await newCall("seq -f '%g é€😀' 20000");
  const context = contextOf();
  const { text } = await execute.run(call, context);
  expect(text + context.streamed).not.toContain("\ufffd");
  await execute.release(call);
  expect(readdirSync(rig.commandsDir).filter((name) => name.startsWith("call_"))).toEqual(["call_1.1.claim"]);

  let whole = text.slice(0, text.indexOf("\n[…"));
  for (let args = JSON.parse(/read_output with (\{.*\})/.exec(text)[1]); !Number.isNaN(args.offset); ) {
    const page = (await readOutput.run({ args: readOutput.parse(args) }, contextOf())).text;
    expect(page.length).toBeLessThan(LIMITS.executions.resultChars);
    whole += page.slice(0, page.lastIndexOf("\n[Bytes"));
    args = { ...args, offset: Number(/next offset is (\d+)/.exec(page)?.[1]) };
  }
  expect(whole).toBe(Array.from({ length: 20000 }, (_, index) => `${index + 1} é€😀\n`).join(""));
});

test("read_output refuses another session's key and a wrong offset", async () => {
  const rig = createRig();
  const { readOutput } = await rig.worker();
  await rig.scope.blobs.put(outputBlobKey("ses_1", "call_9"), ["short"]);
  const read = (args) => readOutput.run({ args: readOutput.parse(args) }, contextOf());
  expect(() => read({ call_id: "../../ses_2/output/call_1" })).toThrow("Give the call id");
  expect(await read({ call_id: "call_9", offset: 5 })).toMatchObject({ failed: true });
});

test("a blob store that fails does not cost a command its exit code", async () => {
  const { run } = await createRig({ blobs: { put: () => Promise.reject(new Error("down")) } }).worker();
  expect((await run("seq 20000; exit 3")).text).toMatch(/could not be stored.*20000\n\[exit code 3\]$/s);
});

test("a secret reaches only the commands granted it, and is masked in results, streams and on disk", async () => {
  const secrets = { TOKEN: "a-secret-value" };
  const rig = createRig({ secrets, masked: secrets, agent: { secrets: { TOKEN: { commands: ["sh use.sh"] } } } });
  const script = `printf 'a %.5s' "$TOKEN"; ${waitFor("go")}; echo "\${TOKEN#?????}"; yes "$TOKEN" | head -n 9000; ps -Aww -o args > argv`;
  writeFileSync(join(rig.workspaceDir, "use.sh"), script);
  const { run, execute, newCall } = await rig.worker();

  const context = contextOf();
  const running = execute.run(await newCall("sh use.sh"), context);
  await until(() => context.streamed);
  rig.touch("go");
  const { text } = await running;
  expect(context.streamed).toBe(`a ${"[masked:TOKEN]\n".repeat(9001)}`);
  const stored = [...readTree(rig.home)].flatMap(([path, bytes]) => (path.endsWith("argv") ? [] : [bytes]));
  expect([text, ...stored].join()).not.toMatch(/a-sec|-value/);
  expect(rig.read("argv")).not.toContain("a-secret-value");

  expect((await run("sh use.sh > /dev/null; printenv TOKEN")).text).toMatch(/^\[exit code 1\]\n.*withheld/);
});

test("the model and the user are told why a command that wanted a secret did not get it, and only then", async () => {
  const secrets = { TOKEN: "a-secret-value", OTHER: "another-value" };
  const rig = createRig({ secrets, agent: { secrets: { TOKEN: { commands: ["sh use.sh"] } } } });
  writeFileSync(join(rig.workspaceDir, "use.sh"), 'test -n "$TOKEN"');
  const { run } = await rig.worker();
  for (const command of ["sh use.sh | tail", "cd . && sh -e use.sh", "echo $TOKEN", "echo Set TOKEN; false"]) {
    const { text, record } = await run(command);
    expect(text).toContain("TOKEN was withheld from this command, because only `sh use.sh` gets it");
    const emit = vi.fn();
    await record({ emit });
    expect(emit).toHaveBeenCalledWith({ type: "notice", text: expect.stringContaining("TOKEN was withheld") });
  }
  expect((await run("printenv OTHER")).text).toContain("grants it to no command");
  expect((await run('test -n "$GITHUB_TOKEN"')).text).toContain("do not inherit GITHUB_TOKEN");
  for (const command of ["sh use.sh", "false", "grep TOKEN use.sh"])
    expect((await run(command)).record).toBeUndefined();
});

test("the model reads what a terminal would show, with secrets masked, and the output is kept as written", async () => {
  const secrets = { TOKEN: "a-secret-value" };
  const rig = createRig({ secrets, masked: secrets });
  const { execute, newCall } = await rig.worker();
  const frames = `printf '\\r\\033[32mDownloading packages, please wait: %s\\033[0m' $(seq 2000)`;
  const call = await newCall(`${frames}; printf '\\r\\033[KWarning: a-sec\\033[1mret-value\\r\\n'; ${frames}`);
  const { text, outputBytes } = await execute.run(call, contextOf());
  expect(text).toBe("Warning: [masked:TOKEN]\nDownloading packages, please wait: 2000\n[exit code 0]");
  const kept = await rig.scope.blobs.read(outputBlobKey(rig.scope.sessionId, call.id), 0, MIB);
  expect(kept.bytes.toString()).toContain("\x1b[32mDownloading packages, please wait: 1000");
  expect(outputBytes).toBe(kept.size);
});

test("read_output goes on from where the start of a long, coloured result ends", async () => {
  const { run, readOutput } = await createRig().worker();
  const { text } = await run("printf '\\033[1m%s\\033[0m\\r\\n' $(seq 20000)");
  const [, head, args] = /^(.*)\n\[… .*? with (\{.*?\})/s.exec(text);
  const page = await readOutput.run({ args: JSON.parse(args) });
  expect(head + page.text).toContain(Array.from({ length: 9000 }, (_, index) => index + 1).join("\n"));
});

test("the longest command runs, and what cannot be run exactly as shown is refused", async () => {
  const { run } = await createRig().worker();
  expect((await run("echo ok #".padEnd(120 * 1024, "x"))).text).toBe("ok\n[exit code 0]");
  const parse = (command) => () => executeArguments.parse({ command });
  expect(parse("é".repeat(70_000))).toThrow("at most 122880 bytes");
  expect(parse("echo a\0b")).toThrow("NUL");
  expect(parse("echo \ud800")).toThrow("surrogate");
  expect(parse(" ")).toThrow("Give a command");
});

test("a missing workspace or supervisor is a loud failure, and that run can never start later", async () => {
  const rig = createRig();
  const broken = await rig.worker({ supervisorPath: join(rig.root, "absent.js") });
  await expect(broken.run("true")).rejects.toThrow("absent.js, did not start");

  const { execute, newCall } = await rig.worker();
  const call = await newCall("echo x > log");
  rmSync(rig.workspaceDir, { recursive: true });
  await expect(execute.run(call, contextOf())).rejects.toMatchObject({ code: "workspace_missing" });
  mkdirSync(rig.workspaceDir);
  expect(await execute.run(call, contextOf())).toEqual({ kind: "not_started" });
});

test("a supervisor of another release is not given commands", async () => {
  const rig = createRig();
  const supervisorPath = join(rig.root, "newer.cjs");
  writeFileSync(supervisorPath, 'process.on("message", () => {}); process.send({ kind: "ready", version: 2 });');
  await expect((await rig.worker({ supervisorPath })).run("true")).rejects.toThrow("restart the worker");
});

test("the model is told which commands receive a secret, and not its value", async () => {
  const secrets = { TOKEN: "a-secret-value", OTHER: "another-value" };
  const rig = createRig({ secrets, agent: { secrets: { TOKEN: { commands: ["npm publish"] } } } });
  const { description } = (await rig.worker()).execute;
  expect(description).toMatch(/TOKEN .* `npm publish` alone/);
  expect(description).not.toMatch(/OTHER|-value/);
});
