// Unpacks a revision for one run, and says how to start it confined.
import { copyFile, mkdir, realpath, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { distPath } from "../../config/dist.js";
import { pickVariables } from "../../domain/environment.js";
import { isWithin } from "../../domain/paths.js";
import { SYSTEM_PATH } from "../../os/programs.js";
import { type Invocation, openSandbox } from "../../shell/sandbox/sandbox.js";
import type { ToolScope } from "../../tools/tool.js";
import type { Conditions } from "../exhibits.js";
import type { Package } from "../package.js";

interface Unpacked {
  runDir: string;
  packageDir: string;
  scratchDir: string;
}

const HOST_FILE = "host.mjs";

export async function unpack({ files }: Package, directory: string): Promise<Unpacked> {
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

/** Node's permission model refuses other files, subprocesses, threads and add-ons. It renamed and gained flags over time. */
function nodeArgvOf({ runDir, scratchDir }: Unpacked, heapMb: number, network: boolean): string[] {
  const knows = (flag: string): boolean => process.allowedNodeEnvironmentFlags.has(flag);
  return [
    process.execPath,
    knows("--permission") ? "--permission" : "--experimental-permission",
    `--allow-fs-read=${runDir}`,
    `--allow-fs-write=${scratchDir}`,
    ...(network && knows("--allow-net") ? ["--allow-net"] : []),
    `--max-old-space-size=${heapMb}`,
    "--no-warnings",
    join(runDir, HOST_FILE),
  ];
}

export async function invocationOf(
  scope: ToolScope,
  unpacked: Unpacked,
  { sandboxed, limits, network }: Conditions & { network: boolean },
): Promise<Invocation> {
  const argv = nodeArgvOf(unpacked, limits.heap_mb, network);
  const environment = { PATH: SYSTEM_PATH, ...pickVariables(scope.environment, ["LANG", "LC_ALL", "TZ"]) };
  if (!sandboxed) return { argv, environment };

  const { home, sessionId, workspaceDir, agent } = scope;
  const agentsHidden = (typeof agent.sandbox === "object" && agent.sandbox.hidden) || [];
  const hidden = [
    ...agentsHidden.map((path) => (path.startsWith("~") ? path : resolve(workspaceDir, path))),
    // The way to the workspace is through the worker, which asks policy about each path.
    ...(isWithin(workspaceDir, process.execPath) ? [] : [workspaceDir]),
  ];
  const sandbox = await openSandbox(
    () => ({
      ...{ home, sessionId, workspaceDir: unpacked.runDir },
      definition: { network, hidden },
      protectedPaths: ["package", HOST_FILE],
      diesWithParent: true,
    }),
    `${SYSTEM_PATH}:${scope.environment.PATH ?? ""}`,
  );
  // The sandbox finds the user's private places through these.
  const places = pickVariables(scope.environment, ["HOME", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"]);
  return { argv: sandbox.wrap({ argv, environment: { ...environment, ...places } }).argv, environment };
}
