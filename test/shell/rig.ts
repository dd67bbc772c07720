import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { distPath } from "../../src/config/dist.js";
import { commandsDirectory } from "../../src/config/home.js";
import { silentLogger } from "../../src/domain/logger.js";
import { processTable } from "../../src/os/processes.js";
import { claimPath, readClaim } from "../../src/shell/claim.js";
import { readTags } from "../../src/shell/process-marks.js";
import { checkSandbox } from "../../src/shell/sandbox/sandbox.js";
import { createShell } from "../../src/shell/shell.js";
import { directoryBlobs } from "../../src/store/blobs/blobs.js";
import { createBuiltInTools } from "../../src/tools/built-in.js";
import { machineHas } from "../support/machine.js";

export const hasSandbox = machineHas((await checkSandbox()).available);

export const until = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 10 });
export const isAlive = async (pid) => (await processTable.find(pid)) !== undefined;

/** Shell text that waits until the test calls `rig.touch(name)`. */
export const waitFor = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;

/** A home, a managed workspace inside it, and as many workers' shells as a test asks for. */
export function createRig({ parent = tmpdir(), homeName = "home", workspaceName = "", ...overrides } = {}) {
  const root = realpathSync(mkdtempSync(join(parent, "holdfast-shell-")));
  const home = join(root, homeName);
  const workspaceDir = workspaceName ? join(root, workspaceName) : join(home, "workspaces", "ses_1");
  const userHome = join(root, "user");
  for (const directory of [home, workspaceDir, userHome]) mkdirSync(directory, { recursive: true });
  const commandsDir = commandsDirectory(home, "ses_1");
  const scope = {
    home,
    sessionId: "ses_1",
    executionId: "aex_1",
    workspaceDir,
    agent: {},
    environment: { PATH: process.env.PATH, HOME: userHome },
    secrets: {},
    masked: {},
    protectedPaths: [],
    mayRead: () => false,
    blobs: directoryBlobs(join(home, "blobs")),
    log: silentLogger,
    ...overrides,
  };
  const shells = [];
  const newShell = (supervisorPath = distPath("supervisor.js")) => {
    shells.push(createShell({ home, supervisorPath, log: silentLogger }));
    return shells.at(-1);
  };
  onTestFinished(async () => {
    for (const id of ["aex_1", "aex_2"]) await newShell().stopExecution("ses_1", id);
    for (const shell of shells) await shell.close();
    rmSync(root, { recursive: true, force: true });
  });

  let calls = 0;
  async function worker({ supervisorPath = undefined, ...changes } = {}) {
    const shell = newShell(supervisorPath);
    const [execute, readOutput] = await createBuiltInTools({ ...scope, ...changes, shell });
    const newCall = async (command, rest = {}) => {
      const args = execute.parse({ command, ...rest });
      return { id: `call_${++calls}`, runNumber: 1, args, prepared: await execute.prepare(args) };
    };
    const run = async (command, rest = {}) => execute.run(await newCall(command, rest), contextOf());
    return { shell, execute, readOutput, newCall, run };
  }

  const claimOf = ({ id, runNumber }) => readClaim(claimPath({ commandsDir, callId: id, runNumber }));
  const read = (name) => (existsSync(join(workspaceDir, name)) ? readFileSync(join(workspaceDir, name), "utf8") : "");
  return {
    root,
    home,
    userHome,
    workspaceDir,
    commandsDir,
    scope,
    worker,
    read,
    touch: (name) => writeFileSync(join(workspaceDir, name), ""),
    pidIn: (name) => until(() => Number(read(name))),
    claimOf,
    async processesOf(call) {
      const tags = await readTags((await processTable.list()).map(({ pid }) => pid));
      return [...tags].filter(([, own]) => own.includes(claimOf(call).tag)).map(([pid]) => pid);
    },
  };
}

export function contextOf(streamedOffset = 0) {
  const controller = new AbortController();
  const context = {
    signal: controller.signal,
    streamedOffset,
    streamed: "",
    offset: streamedOffset,
    abort: () => controller.abort(new Error("let go")),
    stream(text, offset) {
      context.streamed += text;
      context.offset = offset;
    },
  };
  return context;
}
