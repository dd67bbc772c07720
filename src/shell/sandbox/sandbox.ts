import { execFile } from "node:child_process";
import { mkdirSync, realpathSync } from "node:fs";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { sessionDirectory } from "../../config/home.js";
import { HoldfastError } from "../../domain/errors.js";
import { isWithin } from "../../domain/paths.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { bubblewrapArgv } from "./bubblewrap.js";
import {
  computeLayout,
  type Findings,
  GIT_CONFIGURATION,
  hasNoLink,
  type Layout,
  resolvePath,
  type SandboxScope,
} from "./layout.js";
import { SEATBELT, seatbeltArgv } from "./seatbelt.js";

const HOOKS_DIR = ".git/hooks";
const PROBE_TIMEOUT_MS = 20_000;

export interface Invocation {
  argv: string[];
  environment: Record<string, string>;
}

export interface Sandbox {
  hasNetwork: boolean;
  /** How a command names its temp directory. Policy can read a fixed path, and has to doubt a variable. */
  tempDirName: string;
  /** The same program, confined. Start it in the workspace, and soon: the result reflects the files as they are now. */
  wrap(invocation: Invocation, findings?: Findings): Invocation;
  /** Whether it can show a stand-in. Where it cannot, the file is unreadable. */
  showsStandIns: boolean;
  /** The protected paths that a command could create or replace, if they are missing or are links. */
  unguardedPaths(gitDirs: readonly string[]): string[];
}

interface Backend {
  name: "bubblewrap" | "seatbelt";
  program: string;
  buildArgv(layout: Layout, argv: readonly string[]): string[];
}

type SandboxCheck = { available: true; backend: Backend["name"] } | { available: false; reason: string };

/** Tries the host's sandbox with a real command. The system's directories are searched before `searchPath`. */
export async function checkSandbox(searchPath = ""): Promise<SandboxCheck> {
  const backend = await findBackend(`${SYSTEM_PATH}:${searchPath}`, []);
  return typeof backend === "string"
    ? { available: false, reason: backend }
    : { available: true, backend: backend.name };
}

/** `scopeNow` is asked again for each command, because protected paths come and go. */
export async function openSandbox(scopeNow: () => SandboxScope, searchPath: string): Promise<Sandbox> {
  const { home, sessionId, workspaceDir, definition } = scopeNow();
  const backend = await findBackend(searchPath, [workspaceDir]);
  if (typeof backend === "string") {
    throw new HoldfastError("sandbox_unavailable", `This run needs a sandbox, but ${backend}`);
  }
  const isBubblewrap = backend.name === "bubblewrap";
  return {
    hasNetwork: definition.network ?? false,
    tempDirName: isBubblewrap ? "/tmp" : "$TMPDIR",
    showsStandIns: isBubblewrap,
    unguardedPaths(gitDirs) {
      if (!isBubblewrap) return [];
      const inRepositories = gitDirs.flatMap((dir) => [dir, ...GIT_CONFIGURATION.map((name) => join(dir, name))]);
      return [...new Set([...scopeNow().protectedPaths, ...inRepositories])];
    },
    wrap({ argv, environment }, findings) {
      const tempDir = join(sessionDirectory(home, sessionId), "tmp");
      mkdirSync(tempDir, { recursive: true, mode: 0o700 });
      if (isBubblewrap) ensureHooksDir(workspaceDir);
      const layout = computeLayout(scopeNow(), realpathSync(tempDir), environment, findings);
      const shownTempDir = isBubblewrap ? "/tmp" : layout.tempDir;
      return {
        argv: backend.buildArgv(layout, argv),
        environment: environmentInside(environment, layout, shownTempDir),
      };
    },
  };
}

/** Only what exists can be mounted read-only. */
function ensureHooksDir(workspaceDir: string): void {
  try {
    if (hasNoLink(join(workspaceDir, ".git"))) mkdirSync(join(workspaceDir, HOOKS_DIR));
  } catch {
    // It exists, or there is no repository.
  }
}

function environmentInside(outside: Record<string, string>, layout: Layout, tempDir: string): Record<string, string> {
  const { SSH_AUTH_SOCK: _agent, XDG_RUNTIME_DIR: _runtime, ...environment } = outside;
  // Version managers put links to their programs in the runtime directory, which is hidden.
  const reachable = (directory: string): string =>
    isAbsolute(directory) && layout.hiddenOutside.some(({ path }) => isWithin(path, directory))
      ? resolvePath(directory).path
      : directory;
  return {
    // The user's caches cannot be written, and many tools fail without one.
    XDG_CACHE_HOME: join(tempDir, "cache"),
    npm_config_cache: join(tempDir, "cache", "npm"),
    ...environment,
    PATH: (environment.PATH ?? SYSTEM_PATH).split(delimiter).map(reachable).join(delimiter),
    TMPDIR: tempDir,
  };
}

const workingBackends = new Map<string, Backend>();

/** The host's sandbox, once a command has run in it; or why there is none. */
async function findBackend(searchPath: string, untrusted: readonly string[]): Promise<Backend | string> {
  if (process.platform === "darwin") {
    return firstThatWorks(
      [{ name: "seatbelt", program: SEATBELT, buildArgv: seatbeltArgv }],
      "it cannot run inside another sandbox",
    );
  }
  if (process.platform !== "linux") return "only Linux and macOS have a sandbox; on Windows, use WSL 2.";
  const program = findTrustedProgram("bwrap", searchPath, untrusted);
  if (!program) return "bubblewrap is not installed; install it, for example with `apt-get install bubblewrap`.";
  // Some systems let bubblewrap make a user namespace, but not a second one within it.
  const candidates = [true, false].map(
    (nested): Backend => ({
      name: "bubblewrap",
      program,
      buildArgv: (layout, argv) => bubblewrapArgv(program, nested, layout, argv),
    }),
  );
  return firstThatWorks(
    candidates,
    "allow it unprivileged user namespaces, which AppArmor and containers often forbid",
  );
}

async function firstThatWorks(candidates: readonly Backend[], advice: string): Promise<Backend | string> {
  let reason = "";
  for (const backend of candidates) {
    const known = workingBackends.get(backend.program);
    if (known) return known;
    const problem = await probe(backend);
    if (problem === undefined) {
      workingBackends.set(backend.program, backend);
      return backend;
    }
    reason = `${backend.name} does not work here (${problem}); ${advice}.`;
  }
  return reason;
}

async function probe(backend: Backend): Promise<string | undefined> {
  const directory = await realpath(await mkdtemp(join(tmpdir(), "holdfast-sandbox-")));
  const places = { hiddenOutside: [], hiddenInside: [], standIns: [], readOnly: [], pinned: [] };
  const layout: Layout = { workspaceDir: directory, tempDir: directory, hasNetwork: false, ...places };
  const [, ...args] = backend.buildArgv(layout, ["/bin/sh", "-c", ":"]);
  try {
    return await new Promise((resolve) => {
      const options = { env: { PATH: SYSTEM_PATH }, timeout: PROBE_TIMEOUT_MS };
      execFile(backend.program, args, options, (error, _stdout, stderr) =>
        resolve(error ? stderr.trim().split("\n")[0] || `it ended with ${error.signal ?? error.code}` : undefined),
      );
    });
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
