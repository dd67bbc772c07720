// The one way in which extension code runs: unpacked for one run, confined, and registered so that it can be stopped.
import { copyFile, mkdir, realpath, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { NO_RIGHTS, resolveRights } from "../api/extension-manifest.js";
import { distPath } from "../config/dist.js";
import { pickVariables } from "../domain/environment.js";
import { LIMITS } from "../domain/limits.js";
import { isWithin } from "../domain/paths.js";
import { shorten } from "../domain/text.js";
import { addMs } from "../domain/time.js";
import { SYSTEM_PATH } from "../os/programs.js";
import { type Invocation, openSandbox } from "../shell/sandbox/sandbox.js";
import { findLastShown } from "../store/approvals.js";
import { findReservation, insertExtensionRun, mayExtensionRunGoOn, removeExtensionRun } from "../store/extensions.js";
import type { Store } from "../store/store.js";
import { toolError } from "../tools/files/errors.js";
import type { ClearedCall, Finished } from "../tools/tool.js";
import { describeRights } from "./exhibits.js";
import { ENTRY_FILE, type Package } from "./package.js";
import { runChild, WATCHER_GRACE_SECONDS } from "./process/child.js";
import type { Task } from "./process/protocol.js";
import { serveWorkspace } from "./process/workspace-access.js";
import type { ConfiguredRevision } from "./revisions.js";
import type { TurnExtensions } from "./turn-extensions.js";

const HOST_FILE = "host.mjs";
const STOP_POLL_MS = 100;
/** Covers unpacking, which comes before the process's own clock starts. */
const STARTING_SECONDS = 10;

export interface ExtensionRun {
  call: ClearedCall<unknown>;
  extension: ConfiguredRevision;
  task: Task;
  signal: AbortSignal;
}

export async function runExtension(extensions: TurnExtensions, run: ExtensionRun): Promise<Finished> {
  const { store, write, executionId } = extensions.context;
  const { call, extension, task, signal } = run;
  const { ownerId, extensionId, revision, content, config } = extension;
  const id = `${call.id}-${call.runNumber}`;
  const directory = join(extensions.runsDir, id);
  const limits = extensions.resolveLimits(content.manifest);
  const rights = task.kind === "health" ? NO_RIGHTS : resolveRights(content.manifest);
  await checkAsShown(extensions, run);
  // One transaction, so that a stop either bars this run or sees it.
  await extensions.change(async (locked) => {
    const reservation = await findReservation(locked, { executionId, ownerId, revision });
    if (task.kind === "call" && reservation?.stoppedAt !== null)
      throw toolError(`The extension ${extensionId} has been stopped, so nothing ran; carry on without it.`);
    const seconds = limits.wall_seconds + WATCHER_GRACE_SECONDS + STARTING_SECONDS;
    await insertExtensionRun(locked, extension, { id, executionId, deadlineAt: addMs(locked.now, seconds * 1000) });
  });

  const stop = new AbortController();
  const letGo = (): void => stop.abort("The worker let go of the call.");
  signal.addEventListener("abort", letGo);
  // A run that can no longer be watched could not be stopped either.
  const watching = watchForStop(store, id, stop).catch(letGo);
  try {
    const dirs = await unpack(content, directory);
    const invocation = await confine(extensions, { ...dirs, heapMb: limits.heap_mb, network: rights.network });
    const checkLease = () => write(() => {}, { synced: false });
    await checkLease();
    signal.throwIfAborted();
    const { failed, text, printed } = await runChild({
      invocation,
      job: { ...task, ...dirs, config, entry: Object.hasOwn(content.files, ENTRY_FILE) ? ENTRY_FILE : null },
      limits,
      stop: stop.signal,
      serve: (request) => serveWorkspace({ ...extensions.context, right: rights.workspace, checkLease }, request),
    });
    if (failed) signal.throwIfAborted();
    const log = printed.trim() && `[It printed:]\n${shorten(printed.trimEnd(), LIMITS.extensions.shownPrintedChars)}`;
    return { kind: "finished", failed, text: [text, log].filter(Boolean).join("\n") };
  } finally {
    signal.removeEventListener("abort", letGo);
    stop.abort();
    await watching;
    await rm(directory, { recursive: true, force: true }).catch(() => {});
    await store.write((tx) => removeExtensionRun(tx, id), { synced: false });
  }
}

/** Between an approval and its run, the arguments can be edited, another revision activated, or the host changed. */
async function checkAsShown(extensions: TurnExtensions, { call, extension, task }: ExtensionRun): Promise<void> {
  const shown = await findLastShown(extensions.context.store, extensions.context.executionId, call.id);
  // Policy alone can clear a call to an active revision.
  if (!shown && task.kind === "call") return;
  if (shown?.exhibits?.[0]?.text === describeRights(extensions, extension).text) return;
  throw toolError(
    "Nothing ran: the revision, configuration or sandbox is no longer the one that the approver was shown. Make the call again.",
  );
}

/** A person stops a run from any other process, through its row. */
async function watchForStop(store: Store, runId: string, stop: AbortController): Promise<void> {
  do await sleep(STOP_POLL_MS, undefined, { signal: stop.signal }).catch(() => {});
  while (!stop.signal.aborted && (await mayExtensionRunGoOn(store, runId)));
  stop.abort("The extension was stopped.");
}

async function unpack({ files }: Package, directory: string) {
  await mkdir(join(directory, "scratch"), { recursive: true, mode: 0o700 });
  const runDir = await realpath(directory);
  const packageDir = join(runDir, "package");
  for (const [path, text] of Object.entries({ "package.json": '{"type":"module"}', ...files })) {
    await mkdir(dirname(join(packageDir, path)), { recursive: true });
    await writeFile(join(packageDir, path), text, { mode: 0o400 });
  }
  // A copy, because Holdfast may be installed in a place that the sandbox hides.
  await copyFile(distPath("extension-host.js"), join(runDir, HOST_FILE));
  return { runDir, packageDir, scratchDir: join(runDir, "scratch") };
}

async function confine(
  { context, sandboxed }: TurnExtensions,
  { runDir, scratchDir, heapMb, network }: { runDir: string; scratchDir: string; heapMb: number; network: boolean },
): Promise<Invocation> {
  // Node's permission model refuses other files, subprocesses, threads and add-ons. Its flags differ by version.
  const flags = process.allowedNodeEnvironmentFlags;
  const argv = [
    process.execPath,
    flags.has("--permission") ? "--permission" : "--experimental-permission",
    `--allow-fs-read=${runDir}`,
    `--allow-fs-write=${scratchDir}`,
    ...(network && flags.has("--allow-net") ? ["--allow-net"] : []),
    `--max-old-space-size=${heapMb}`,
    "--no-warnings",
    join(runDir, HOST_FILE),
  ];
  const environment = { PATH: SYSTEM_PATH, ...pickVariables(context.environment, ["LANG", "LC_ALL", "TZ"]) };
  if (!sandboxed) return { argv, environment };

  const { home, sessionId, workspaceDir, agent } = context;
  const agentsHidden = (typeof agent.sandbox === "object" && agent.sandbox.hidden) || [];
  const hidden = [
    ...agentsHidden.map((path) => (path.startsWith("~") ? path : resolve(workspaceDir, path))),
    // The way to the workspace is through the worker, which asks policy about each path.
    ...(isWithin(workspaceDir, process.execPath) ? [] : [workspaceDir]),
  ];
  const confinement = { definition: { network, hidden }, protectedPaths: ["package", HOST_FILE], diesWithParent: true };
  const searchPath = `${SYSTEM_PATH}:${context.environment.PATH ?? ""}`;
  const sandbox = await openSandbox(() => ({ home, sessionId, workspaceDir: runDir, ...confinement }), searchPath);
  // The sandbox finds the user's private places through these.
  const places = pickVariables(context.environment, ["HOME", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"]);
  return { argv: sandbox.wrap({ argv, environment: { ...environment, ...places } }).argv, environment };
}
