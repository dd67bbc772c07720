// Temporal's dev server: how to run it, and where to get its program.

import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { LOOPBACK } from "../os/ports.js";
import { findOnPath, isProgram } from "../os/programs.js";
import { readProgramOutput } from "../os/run-program.js";

const CONDA_CLIENTS = ["micromamba", "mamba", "conda"];

/** The server would ask temporal.io for the newest version, as would the web interface that `--headless` omits. */
const NO_VERSION_CHECK = "frontend.enableServerVersionCheck=false";

const SETTINGS = [
  NO_VERSION_CHECK,
  // The worker that schedules an activity gets it in the reply, without a trip through the task queue.
  "system.enableActivityEagerExecution=true",
  // With more partitions than polls, tasks are forwarded between them. Lowering these would strand stored tasks.
  "matching.numTaskqueueReadPartitions=1",
  "matching.numTaskqueueWritePartitions=1",
];

/** The arguments that make `temporal` a server on loopback that keeps its state and calls nobody. */
export function devServerArguments(options: { port: number; databaseFile: string; namespace?: string }): string[] {
  const { port, databaseFile, namespace } = options;
  return [
    ...["server", "start-dev", "--ip", LOOPBACK, "--port", String(port), "--db-filename", databaseFile],
    ...(namespace ? ["--namespace", namespace] : []),
    "--headless",
    // As durable as the default rollback journal, with one sync to a commit in place of three.
    ...["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"],
    ...SETTINGS.flatMap((setting) => ["--dynamic-config-value", setting]),
  ];
}

/** The server prints its address once it holds the port. An open port alone could be anyone's. */
export const isDevServerReady = (line: string): boolean => /^(Temporal )?Server:\s+\S+:\d+/i.test(line);

/** The path of the `temporal` program, which is fetched once if the machine has none. */
export async function ensureTemporal(environment: Environment, onProgress?: (line: string) => void): Promise<string> {
  const found = findTemporal(environment);
  if (found) return found;

  const cached = cachedProgramPath(environment);
  const client = CONDA_CLIENTS.map((name) => findOnPath(name, environment)).find(Boolean);
  const source = client ? "conda-forge" : "temporal.download";
  onProgress?.(`Fetching the temporal program from ${source} into ${dirname(cached)}; this happens once.`);
  let scratch: string | undefined;
  try {
    await mkdir(dirname(cached), { recursive: true });
    scratch = await mkdtemp(`${cached}-fetch-`);
    const fetched = await (client ? fetchFromCondaForge(client, scratch, environment) : fetchWithSdk(scratch));
    await rename(fetched, cached);
    return cached;
  } catch (cause) {
    const reason = errorMessage(cause).trim().split("\n").at(-1)?.trim().replace(/\.$/, "");
    throw new HoldfastError(
      "temporal_missing",
      `The temporal program could not be fetched from ${source} (${reason}); install it (https://docs.temporal.io/cli), or set HOLDFAST_TEMPORAL_CLI or TEMPORAL_ADDRESS.`,
      { cause },
    );
  } finally {
    if (scratch) await rm(scratch, { recursive: true, force: true });
  }
}

/** Looks in HOLDFAST_TEMPORAL_CLI, on PATH and in the cache, in that order. */
export function findTemporal(environment: Environment): string | undefined {
  const named = environment.HOLDFAST_TEMPORAL_CLI;
  if (!named) return findOnPath("temporal", environment) ?? [cachedProgramPath(environment)].find(isProgram);
  const path = named.includes("/") ? resolve(named) : findOnPath(named, environment);
  if (path && isProgram(path)) return path;
  throw new HoldfastError(
    "temporal_missing",
    `HOLDFAST_TEMPORAL_CLI is ${named}, which is not a program; point it at \`temporal\` or unset it.`,
  );
}

/** Outside the home, so that every home on the machine shares one download. */
function cachedProgramPath(environment: Environment): string {
  const { XDG_CACHE_HOME: cache = "", HOME: userHome } = environment;
  return join(isAbsolute(cache) ? cache : join(userHome || homedir(), ".cache"), "holdfast", "temporal");
}

async function fetchFromCondaForge(client: string, directory: string, environment: Environment): Promise<string> {
  const prefix = join(directory, "env");
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge"];
  // In the client's own cache, 700 MB would stay behind after an uninstall.
  const env = { ...environment, CONDA_PKGS_DIRS: join(directory, "packages") };
  const options = { env, timeoutMs: LIMITS.local.temporalFetchMs, foreground: true };
  await readProgramOutput(client, [...args, "temporalio-cli"], options);
  // The program is statically linked, so it needs nothing else of the environment around it.
  return join(prefix, "bin", "temporal");
}

/** The SDK offers its download only as a part of starting a server, so one runs for a moment. */
async function fetchWithSdk(directory: string): Promise<string> {
  const { TestWorkflowEnvironment } = await import("@temporalio/testing");
  const server = await TestWorkflowEnvironment.createLocal({
    server: {
      executable: { type: "cached-download", downloadDir: directory },
      log: { format: "text", level: "never" },
      startupTimeout: "60s",
      extraArgs: ["--dynamic-config-value", NO_VERSION_CHECK],
    },
  });
  await server.teardown();
  const name = (await readdir(directory)).find((it) => it.startsWith("temporal") && isProgram(join(directory, it)));
  if (!name) throw new Error("the download holds no program");
  return join(directory, name);
}
