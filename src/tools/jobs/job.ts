// Runs work whose cost depends on what a user, model or server wrote, so that it cannot hold up other sessions.
import { createContext, Script } from "node:vm";
import pLimit from "p-limit";
import { distPath } from "../../config/dist.js";
import { systemErrorCode } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { ProgramTimeoutError, runProgram } from "../../os/run-program.js";

/** A function from JSON to JSON that may be stopped at any point and run again. `main.ts` lists them all. */
export interface Job<Input, Output> {
  name: string;
  run(input: Input): Output;
}

/** Its message is a clause such as "takes over 10 s". */
export class JobLimitError extends Error {}

const MAX_OUTPUT_BYTES = 32 * 2 ** 20;

const CALL = new Script("work()");
const context = createContext({ work: undefined });

/** Stops `work` wherever it is, inside a regular expression too. Undefined if it had to. */
export function runWithin<Output>(timeoutMs: number, work: () => Output): { output: Output } | undefined {
  context.work = work;
  try {
    return { output: CALL.runInContext(context, { timeout: timeoutMs }) };
  } catch (error) {
    if (systemErrorCode(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}

const whenFree = pLimit(LIMITS.jobs.processes);

export interface JobOptions {
  signal?: AbortSignal;
  cpuSeconds?: number;
  heapMb?: number;
}

/** Most jobs are over in a moment, and run here. One that is not starts again in a process of its own. */
export async function runJob<Input, Output>(
  job: Job<Input, Output>,
  input: Input,
  options: JobOptions = {},
): Promise<Output> {
  const quick = runWithin(LIMITS.jobs.inlineMs, () => job.run(input));
  return quick ? quick.output : JSON.parse(await whenFree(() => runInProcess(job.name, input, options)));
}

/** Not a worker thread: one that overshoots its heap with a single allocation ends the whole process. */
async function runInProcess(name: string, input: unknown, options: JobOptions): Promise<string> {
  const { signal, cpuSeconds = LIMITS.jobs.cpuSeconds, heapMb = LIMITS.jobs.heapMb } = options;
  const { timeoutMs } = LIMITS.jobs;
  // By CPU time, so that a busy machine gives the same answer. It also ends a job whose parent has died.
  const script = `ulimit -c 0; ulimit -t ${cpuSeconds}; exec "$@"`;
  const argv = [process.execPath, `--max-old-space-size=${heapMb}`, distPath("job.js"), name];
  const { exitCode, stdout, stderr } = await runProgram("/bin/sh", ["-c", script, "sh", ...argv], {
    cwd: "/",
    env: {},
    input: [Buffer.from(JSON.stringify(input))],
    signal,
    timeoutMs,
    maxOutputBytes: MAX_OUTPUT_BYTES,
  }).catch((error: unknown) => {
    throw error instanceof ProgramTimeoutError ? new JobLimitError(`takes over ${timeoutMs / 1000} s`) : error;
  });
  if (exitCode === 0) return stdout.toString();
  if (/out of memory/i.test(stderr)) throw new JobLimitError(`needs over ${heapMb} MB of memory`);
  if (exitCode === null) throw new JobLimitError(`takes over ${cpuSeconds} s of CPU`);
  throw new Error(`The job ${name} failed: ${stderr}`);
}
