import { mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { sessionDirectory } from "../../config/home.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { isWithin } from "../../domain/paths.js";
import { currentSignal } from "../../os/cancellation.js";
import { tryOrUndefined } from "../../os/files.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { readProgramOutput } from "../../os/run-program.js";
import type { Connection, NamespacePrograms } from "../network/files.js";
import { SERVER_FINDERS } from "../network/servers.js";
import { bubblewrapArgv, SETTINGS_MOUNT } from "./bubblewrap.js";
import {
  computeLayout,
  type Findings,
  GIT_CONFIGURATION,
  hasNoLink,
  type Layout,
  resolvePath,
  type SandboxScope,
} from "./layout.js";
import { MKTEMP, SEATBELT, seatbeltArgv } from "./seatbelt.js";

const BACKEND = process.platform === "darwin" ? "seatbelt" : "bubblewrap";
const isBubblewrap = BACKEND === "bubblewrap";
const PROBE_TIMEOUT_MS = 20_000;

export interface Invocation {
  argv: string[];
  environment: Record<string, string>;
}

export type Sandbox = Awaited<ReturnType<typeof openSandbox>>;

type BuildArgv = (layout: Layout, argv: readonly string[], connection?: Connection & { nsenter?: string }) => string[];

type SandboxCheck = { available: true; backend: typeof BACKEND } | { available: false; reason: string };

/** Tries the host's sandbox with a real command. The system's directories are searched before `searchPath`. */
export async function checkSandbox(searchPath = ""): Promise<SandboxCheck> {
  const found = await findBackend(`${SYSTEM_PATH}:${searchPath}`, []);
  return typeof found === "string" ? { available: false, reason: found } : { available: true, backend: BACKEND };
}

/** `scopeNow` is asked again for each command, because protected paths come and go. */
export async function openSandbox(scopeNow: () => SandboxScope, searchPath: string) {
  const { home, sessionId, workspaceDir } = scopeNow();
  const buildArgv = await findBackend(searchPath, [workspaceDir]);
  if (typeof buildArgv === "string") {
    throw new HoldfastError("sandbox_unavailable", `This run needs a sandbox, but ${buildArgv}`);
  }
  const sharing = isBubblewrap ? findNamespacePrograms(searchPath, [workspaceDir]) : undefined;
  return {
    /** What lets commands share a network, or why they cannot. macOS has nothing of the kind. */
    sharing,
    /** How a command names its temp directory. Policy can read a fixed path, and has to doubt a variable. */
    tempDirName: isBubblewrap ? "/tmp" : "$TMPDIR",
    /** Whether it can show a stand-in. Where it cannot, the file is unreadable. */
    showsStandIns: isBubblewrap,
    /** The protected paths that a command could create or replace, if they are missing or are links. */
    unguardedPaths(gitDirs: readonly string[]): string[] {
      if (!isBubblewrap) return [];
      const inRepositories = gitDirs.flatMap((dir) => [dir, ...GIT_CONFIGURATION.map((name) => join(dir, name))]);
      return [...new Set([...scopeNow().protectedPaths, ...inRepositories])];
    },
    /** The same program, confined. Start it in the workspace, and soon: the result reflects the files as they are. */
    wrap({ argv, environment }: Invocation, findings?: Findings, connection?: Connection): Invocation {
      const tempDir = tempDirectory(home, sessionId);
      mkdirSync(tempDir, { recursive: true, mode: 0o700 });
      // Only what exists can be mounted read-only. This fails if it does, or if there is no repository.
      const gitDir = join(workspaceDir, ".git");
      if (isBubblewrap && hasNoLink(gitDir)) tryOrUndefined(() => mkdirSync(join(gitDir, "hooks")));
      const layout = computeLayout(scopeNow(), realpathSync(tempDir), environment, findings);
      const nsenter = typeof sharing === "object" ? sharing.nsenter : undefined;
      return {
        argv: buildArgv(layout, argv, { ...connection, nsenter }),
        environment: environmentInside(environment, layout, provideShims(connection ?? {})),
      };
    },
  };
}

/** Where a sandboxed command finds the session's temp directory, if not at its own path. */
export const TEMP_MOUNT = isBubblewrap ? "/tmp" : undefined;

export const tempDirectory = (home: string, sessionId: string): string =>
  join(sessionDirectory(home, sessionId), "tmp");

/** The paths by which a sandboxed command knows the directory of its settings, and that of its caches. */
export const locateInside = (home: string, sessionId: string, settingsDir: string) => ({
  shownDir: isBubblewrap ? SETTINGS_MOUNT : settingsDir,
  cacheDir: join(isBubblewrap ? "/tmp" : tempDirectory(home, sessionId), "cache"),
});

function findNamespacePrograms(searchPath: string, untrusted: readonly string[]): NamespacePrograms | string {
  const [bwrap, nsenter, bash] = ["bwrap", "nsenter", "bash"].map((name) =>
    findTrustedProgram(name, searchPath, untrusted),
  );
  return bwrap && nsenter && bash ? { bwrap, nsenter, bash } : "it needs bash, and nsenter from util-linux";
}

/** Scripts in place of the programs that cannot work in the sandbox as they are. Returns directories for the PATH. */
function provideShims({ settingsDir, proxyPort }: Connection): string[] {
  if (!settingsDir || (isBubblewrap && !proxyPort)) return [];
  mkdirSync(join(settingsDir, "bin"), { recursive: true });
  for (const [name, script] of Object.entries(isBubblewrap ? SERVER_FINDERS : { mktemp: MKTEMP })) {
    const path = join(settingsDir, "bin", name);
    if (tryOrUndefined(() => readFileSync(path, "utf8")) !== script) writeFileSync(path, script, { mode: 0o700 });
  }
  return [join(isBubblewrap ? SETTINGS_MOUNT : settingsDir, "bin")];
}

function environmentInside(outside: Record<string, string>, layout: Layout, shims: string[]): Record<string, string> {
  const tempDir = isBubblewrap ? "/tmp" : layout.tempDir;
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
    PATH: [...shims, ...(environment.PATH ?? SYSTEM_PATH).split(delimiter).map(reachable)].join(delimiter),
    TMPDIR: tempDir,
  };
}

/** By the path of the sandbox's program. */
const workingBackends = new Map<string, BuildArgv>();

/** The host's sandbox, once a command has run in it; or why there is none. */
async function findBackend(searchPath: string, untrusted: readonly string[]): Promise<BuildArgv | string> {
  if (isBubblewrap && process.platform !== "linux")
    return "only Linux and macOS have a sandbox; on Windows, use WSL 2.";
  const program = isBubblewrap ? findTrustedProgram("bwrap", searchPath, untrusted) : SEATBELT;
  if (!program) return "bubblewrap is not installed; install it, for example with `apt-get install bubblewrap`.";

  // Some systems let bubblewrap make a user namespace, but not a second one within it.
  const bubblewraps = [true, false].map((nested) => bubblewrapArgv.bind(undefined, program, nested));
  let problem: string | undefined;
  for (const buildArgv of isBubblewrap ? bubblewraps : [seatbeltArgv]) {
    if (workingBackends.has(program)) break;
    problem = await probe(buildArgv);
    if (problem === undefined) workingBackends.set(program, buildArgv);
  }
  const advice = isBubblewrap
    ? "allow it unprivileged user namespaces, which AppArmor and containers often forbid"
    : "it cannot run inside another sandbox";
  return workingBackends.get(program) ?? `${BACKEND} does not work here (${problem}); ${advice}.`;
}

/** Resolves to why a command did not run in the sandbox, if it did not. */
async function probe(buildArgv: BuildArgv): Promise<string | undefined> {
  const directory = await realpath(await mkdtemp(join(tmpdir(), "holdfast-sandbox-")));
  const places = { hiddenOutside: [], hiddenInside: [], standIns: [], readOnly: [], pinned: [] };
  const layout: Layout = { workspaceDir: directory, tempDir: directory, hasNetwork: false, ...places };
  const [program = "", ...args] = buildArgv(layout, ["/bin/sh", "-c", ":"]);
  try {
    await readProgramOutput(program, args, { env: { PATH: SYSTEM_PATH }, timeoutMs: PROBE_TIMEOUT_MS });
    return undefined;
  } catch (error) {
    currentSignal()?.throwIfAborted();
    return errorMessage(error).split("\n")[0];
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
