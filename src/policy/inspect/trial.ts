import { LIMITS } from "../../domain/limits.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { runProgram } from "../../os/run-program.js";

export interface TrialContext {
  /** The workspace, from which no program is taken. */
  root: string;
  cwd: string;
  environment: Record<string, string>;
}

/** What a read-only search or listing prints. A program that is not installed prints nothing. */
export async function runTrial(program: string, args: string[], context: TrialContext): Promise<string> {
  const { root, cwd, environment } = context;
  const path = findTrustedProgram(program, environment.PATH ?? SYSTEM_PATH, [root]);
  if (!path) return "";
  const { searchMs, searchOutputBytes } = LIMITS.presets;
  const options = { cwd, env: environment, timeoutMs: searchMs, maxOutputBytes: searchOutputBytes };
  const { exitCode, stdout, stderr, isCut } = await runProgram(path, args, options);
  if (isCut) throw new Error("a trial of the search found too much");
  // 1 is no match, and 2 a bad pattern or an unreadable file, which the command itself will meet too.
  if (exitCode === null || exitCode > 2 || /unrecognized option/.test(stderr))
    throw new Error("a trial of the search failed");
  return stdout.toString();
}
