import { type ChildProcess, spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { type Environment, pickVariables } from "../../src/domain/environment.js";
import { identifyProcess } from "../../src/os/processes.js";
import { afterThisTest } from "./cleanup.js";
import { Hopeless, waitFor } from "./wait-for.js";

export interface Finished {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface SpawnOptions {
  cwd?: string;
  /** Added to a bare environment, which holds no key, proxy or Holdfast setting of the developer's. */
  env?: Environment;
  /** Written to stdin, which is then closed. `null` leaves it open, as `child.stdin`. */
  input?: string | null;
}

export type TestProcess = ReturnType<typeof startProcess>;

const INHERITED = ["PATH", "HOME", "USER", "LANG", "TMPDIR", "XDG_CACHE_HOME", "HOLDFAST_TEMPORAL_CLI"];
const bareEnvironment = (): Record<string, string> => pickVariables(process.env, INHERITED);

function signalQuietly(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** Starts a program in a process group of its own, which is killed when the current test ends. */
export function startProcess(command: string, args: string[], options: SpawnOptions = {}) {
  const { cwd, env, input = "" } = options;
  const child: ChildProcess = spawn(command, args, { cwd, env: { ...bareEnvironment(), ...env }, detached: true });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.stdin?.on("error", () => {});
  if (input !== null) child.stdin?.end(input);

  let closed = false;
  const finished = new Promise<Finished>((resolve, reject) => {
    child.once("error", reject).once("close", (code, signal) => {
      closed = true;
      resolve({ code, signal, ...output });
    });
  });
  const isRunning = (): boolean => child.pid !== undefined && child.exitCode === null && child.signalCode === null;
  const signal = (name: NodeJS.Signals): void => {
    if (isRunning()) signalQuietly(-(child.pid as number), name);
  };
  /** SIGKILL, or another signal, to the whole group; resolves once the process is gone. */
  const kill = async (name: NodeJS.Signals = "SIGKILL"): Promise<void> => {
    signal(name);
    await waitFor(`${command} to end`, () => !isRunning(), { intervalMs: 10 });
  };
  afterThisTest(() => kill());

  return {
    child,
    pid: child.pid as number,
    output,
    finished,
    isRunning,
    signal,
    kill,
    /** Waits until stdout or stderr holds `pattern`. Fails at once if the process ends first. */
    waitForOutput: (pattern: string | RegExp, timeoutMs?: number): Promise<string> =>
      waitFor(
        `${pattern} from ${[command, ...args].join(" ")}`,
        () => {
          const text = output.stdout + output.stderr;
          if (typeof pattern === "string" ? text.includes(pattern) : pattern.test(text)) return text;
          if (closed) throw new Hopeless(`${args.join(" ")} ended without printing ${pattern}:\n${text}`);
        },
        { intervalMs: 10, timeoutMs },
      ),
  };
}

/**
 * The processes that a test started in its temporary `directory`, at any remove: those that inherited a
 * HOLDFAST_HOME or TMPDIR there, and the supervisors of a home there. Someone who only looks at it has neither.
 */
export function processesIn(directory: string): { pid: number; command: string }[] {
  if (!existsSync("/proc/self/environ")) return [];
  const isInside = (path: string): boolean => `${path}/`.startsWith(`${directory}/`);
  return readdirSync("/proc").flatMap((name) => {
    const pid = Number(name);
    if (!pid || pid === process.pid) return [];
    try {
      const args = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
      const variables = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      const inherited = variables.some((it) => isInside(/^(?:HOLDFAST_HOME|TMPDIR)=(.*)/.exec(it)?.[1] ?? ""));
      const command = args.join(" ").trim();
      const supervises = isInside(/^(?:holdfast-supervisor|\S*node \S+\/supervisor\.js) (.*)/.exec(command)?.[1] ?? "");
      return (inherited || supervises) && identifyProcess(pid) ? [{ pid, command }] : [];
    } catch {
      return [];
    }
  });
}

/** Kills whatever a test started, at any remove, in a temporary directory of its own: supervisors and commands too. */
export async function killProcessesIn(directory: string): Promise<void> {
  await waitFor(`the processes in ${directory} to end`, () => {
    const left = processesIn(directory);
    for (const { pid } of left) signalQuietly(pid, "SIGKILL");
    return left.length === 0;
  });
}
