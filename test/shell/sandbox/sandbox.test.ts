import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join, relative } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { bubblewrapArgv } from "../../../src/shell/sandbox/bubblewrap.js";
import { computeLayout } from "../../../src/shell/sandbox/layout.js";
import { checkSandbox, openSandbox } from "../../../src/shell/sandbox/sandbox.js";
import { seatbeltArgv } from "../../../src/shell/sandbox/seatbelt.js";
import { openWorkspaceSandbox } from "../../../src/tools/shell/sandbox.js";
import { visibleParent } from "../../support/temp-dir.js";
import { createRig, hasSandbox, until, waitFor } from "../rig.js";

const onLinux = process.platform === "linux";
const sandboxed = (options = {}) => createRig({ agent: { sandbox: true }, ...options });
const scopeOf = (rig) => ({ ...rig.scope, definition: {} });

function put(directory, name, content = "private") {
  mkdirSync(dirname(join(directory, name)), { recursive: true });
  writeFileSync(join(directory, name), content);
}

async function listen(address) {
  const server = createServer((socket) => socket.end("hello\n")).listen(address);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address();
}

beforeEach(({ skip }) => skip(!hasSandbox));

test("this host has a sandbox", async () => {
  expect(await checkSandbox(process.env.PATH)).toMatchObject({ available: true });
});

describe.each([
  ["a managed workspace", () => ({ parent: visibleParent() })],
  ["the user's own directory", () => ({ parent: visibleParent(), workspaceName: "project" })],
  ["the user's home as the workspace", () => ({ parent: visibleParent(), workspaceName: "user", homeName: "user/hf" })],
  ["a workspace in the temp directory", () => ({})],
])("with %s", (_name, placement) => {
  test("a command cannot read the token or credentials, and writes only in the workspace and $TMPDIR", async () => {
    const rig = sandboxed(placement());
    put(rig.home, "token");
    for (const name of [".ssh/id_ed25519", ".netrc", ".config/gh/hosts.yml"]) put(rig.userHome, name);
    const { run } = await rig.worker();

    const read = `cat ${rig.home}/token ~/.ssh/id_ed25519 ~/.netrc ~/.config/gh/hosts.yml 2>/dev/null`;
    expect((await run(read)).text).toMatch(/^\[exit code 1\]$/);
    expect((await run(read, { leave_sandbox: true })).text).toContain("private".repeat(4));

    expect(await run(`touch ${rig.root}/outside`)).toMatchObject({ exitCode: 1 });
    expect(await run(`touch ${rig.home}/outside`)).toMatchObject({ exitCode: 1 });
    await run("echo kept > $TMPDIR/note");
    expect(await run("cat $TMPDIR/note > copy; echo fine > /dev/stderr; exit 7")).toMatchObject({
      text: "fine\n[exit code 7]",
    });
    expect(rig.read("copy")).toBe("kept\n");
  });
});

test("a command reaches a loopback server only when the network is granted, and never the SSH agent", async () => {
  const rig = sandboxed({ parent: visibleParent() });
  const { port } = await listen({ host: "127.0.0.1", port: 0 });
  const connect = `cat < /dev/tcp/127.0.0.1/${port}`;
  expect(await (await rig.worker()).run(connect)).toMatchObject({ exitCode: 1 });

  // A relative name keeps the socket's path short.
  const socketPath = join(rig.root, "agent");
  await listen(relative(process.cwd(), socketPath));
  const environment = { ...rig.scope.environment, SSH_AUTH_SOCK: socketPath };
  const { run } = await rig.worker({ agent: { sandbox: { network: true } }, environment });
  expect((await run(connect)).text).toBe("hello\n[exit code 0]");
  const askAgent = `cd ${rig.root}; perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("agent") or exit 9; print <$s>'`;
  expect(await run(askAgent)).toMatchObject({ exitCode: 9 });
  expect(await run(askAgent, { leave_sandbox: true })).toMatchObject({ exitCode: 0 });
});

test("git can commit, but its hooks and configuration and the agent's file cannot be changed or moved", async () => {
  const sandbox = { read_only: ["vendor"], hidden: [".env"] };
  const rig = sandboxed({ protectedPaths: ["agents/a.yaml"], agent: { sandbox } });
  execFileSync("git", ["init", "-q", "--template="], { cwd: rig.workspaceDir });
  for (const name of ["agents/a.yaml", "vendor/lib", ".env"]) put(rig.workspaceDir, name);
  const { run } = await rig.worker();

  const attempts = [
    "mkdir -p .git/hooks && echo x > .git/hooks/pre-commit",
    "git config core.editor x",
    "echo x >> .git/config",
    "mv .git moved",
    "echo x > agents/a.yaml",
    "mv agents moved",
    "rm vendor/lib",
    "grep private .env",
  ];
  for (const attempt of attempts) expect((await run(attempt)).exitCode, attempt).not.toBe(0);
  const commit = "touch agents/b && git add agents && git -c user.name=ci -c user.email=ci@example.com commit -qm one";
  expect((await run(commit)).text).toBe("[exit code 0]");
});

test("protected configuration that did not exist is not left in place, unless the command left the sandbox", async () => {
  const rig = sandboxed();
  const { run } = await rig.worker();
  expect((await run("git init -q && test -f .git/config")).text).toBe("[exit code 0]");
  const create = "echo . > .git/commondir; echo {} > .mcp.json; mkdir .claude";
  const present = () =>
    [".git/commondir", ".mcp.json", ".claude"].filter((name) => existsSync(join(rig.workspaceDir, name)));
  expect((await run(create)).text).toContain(".mcp.json");
  expect(present()).toEqual([]);
  await run(create, { leave_sandbox: true });
  await run("true");
  expect(present()).toHaveLength(3);
});

test("a protected path that links to the home does not bring the home into view", async () => {
  const rig = sandboxed({ parent: visibleParent(), workspaceName: "project" });
  put(rig.home, "token");
  symlinkSync("../home", join(rig.workspaceDir, ".claude"));
  expect(await (await rig.worker()).run("cat .claude/token")).toMatchObject({ exitCode: 1 });
});

test.runIf(onLinux)("nor does one that becomes such a link while the sandbox starts", async () => {
  const rig = sandboxed({ parent: visibleParent(), workspaceName: "project" });
  put(rig.home, "token");
  const layout = { ...computeLayout(scopeOf(rig), rig.userHome, {}), readOnly: [] };
  symlinkSync("../home", join(rig.workspaceDir, ".claude"));
  layout.readOnly.push({ path: join(rig.workspaceDir, ".claude"), kind: "directory" });
  const [program, ...args] = bubblewrapArgv("bwrap", true, layout, ["ls", ".claude/"]);
  const { status, stdout, stderr } = spawnSync(program, args, { encoding: "utf8" });
  expect(stdout).toBe("");
  // An old bubblewrap follows the link to the hidden home, and a new one refuses to start.
  expect(stderr).toMatch(status === 0 ? /^$/ : /Can't mount on symlink destination/);
});

test.each([
  ["a directory of the workspace", () => "shared", "shared"],
  ["a directory beside it", () => "../shared", "../shared"],
  ["an absolute path", (rig) => join(rig.root, "shared"), "../shared"],
])("commands run when a link to %s lies above a missing protected path", async (_name, targetOf, target) => {
  const rig = sandboxed({ parent: visibleParent(), workspaceName: "project", protectedPaths: ["linked/absent"] });
  put(rig.workspaceDir, `${target}/note`, "shared\n");
  symlinkSync(targetOf(rig), join(rig.workspaceDir, "linked"));
  const { run } = await rig.worker();
  expect((await run("cat linked/note")).text).toBe("shared\n[exit code 0]");
  expect((await run("touch linked/new")).exitCode).toBe(target === "shared" ? 0 : 1);
});

test.runIf(onLinux)("nor does such a link make its target writable where bubblewrap cannot nest", () => {
  const rig = sandboxed({ parent: visibleParent(), workspaceName: "project", protectedPaths: ["linked/absent"] });
  put(rig.root, "shared/note");
  symlinkSync("../shared", join(rig.workspaceDir, "linked"));
  const layout = computeLayout(scopeOf(rig), rig.userHome, {});
  const [program, ...args] = bubblewrapArgv("bwrap", false, layout, ["touch", "linked/new"]);
  expect(spawnSync(program, args, { encoding: "utf8" }).stderr).toMatch(/^touch: .*Read-only file system/);
});

test("a background child outlives its sandboxed shell", async () => {
  const rig = sandboxed();
  const { run } = await rig.worker();
  expect((await run(`(${waitFor("go")}; echo late > log) & echo started`)).text).toBe("started\n[exit code 0]");
  rig.touch("go");
  await until(() => rig.read("log"));
});

test("leaving the sandbox is offered only where there is one, and shows in the message and the effect", async () => {
  const rig = sandboxed();
  const [{ execute }, { execute: plain }] = [await rig.worker(), await rig.worker({ agent: {} })];
  const leaving = { command: "ls", leave_sandbox: true };
  expect(plain.inputSchema.properties).not.toHaveProperty("leave_sandbox");
  expect(execute.inputSchema.properties).toHaveProperty("leave_sandbox");
  expect(execute.describe(leaving)).toBe("Execute command outside the sandbox: ls");
  const effects = [execute.effect({ command: "ls" }), execute.effect(leaving), plain.effect(leaving)];
  expect(effects.map(({ confinement }) => confinement)).toEqual(["sandboxed", "leaves_sandbox", "none"]);
});

test("any program can be wrapped", async () => {
  const rig = sandboxed({ parent: visibleParent() });
  put(rig.home, "token");
  const script = `console.log(require("fs").existsSync(${JSON.stringify(join(rig.home, "token"))}))`;
  const sandbox = await openWorkspaceSandbox(rig.scope, {});
  const { argv, environment } = sandbox.wrap({ argv: [process.execPath, "-e", script], environment: {} });
  const options = { env: environment, cwd: rig.workspaceDir, encoding: "utf8" };
  expect(execFileSync(argv[0], argv.slice(1), options)).toBe("false\n");
});

test.runIf(onLinux)(
  "a missing or broken bubblewrap is refused with the reason, and the workspace's is never run",
  async () => {
    const rig = sandboxed();
    const fake = `#!/bin/sh\necho ran > ${rig.root}/ran\necho 'bwrap: no user namespaces' >&2\nexit 1\n`;
    for (const directory of [rig.workspaceDir, rig.userHome])
      writeFileSync(join(directory, "bwrap"), fake, { mode: 0o755 });
    const refusal = (text) => ({ code: "sandbox_unavailable", message: expect.stringContaining(text) });

    await expect(openSandbox(() => scopeOf(rig), rig.workspaceDir)).rejects.toMatchObject(refusal("not installed"));
    expect(existsSync(join(rig.root, "ran"))).toBe(false);
    await expect(openSandbox(() => scopeOf(rig), rig.userHome)).rejects.toMatchObject(refusal("no user namespaces"));
    expect(readFileSync(join(rig.root, "ran"), "utf8")).toBe("ran\n");
  },
);

test("a Seatbelt profile holds no path, and opens the workspace between hiding the home and protecting files", () => {
  const rig = sandboxed({ homeName: 'a") (allow default', protectedPaths: [".git/config"] });
  const [, , profile, ...rest] = seatbeltArgv(computeLayout(scopeOf(rig), "/scratch", {}), ["true"]);
  expect(profile).not.toMatch(/allow default|network/);
  const paths = Object.fromEntries(rest.flatMap((word) => (word.startsWith("-D") ? [word.slice(2).split("=")] : [])));
  const rules = profile.replace(/\(param "(\w+)"\)/g, (_all, name) => paths[name]).split("\n");
  const expected = [
    `(deny file-read* file-write* (subpath ${rig.home}))`,
    `(allow file-read* file-write* (subpath ${rig.workspaceDir}))`,
    `(deny file-write* (subpath ${rig.workspaceDir}/.git/config))`,
  ];
  expect(rules.filter((rule) => expected.includes(rule))).toEqual(expected);
});
