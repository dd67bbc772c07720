// The demo's model. Each reply follows from the real result of the call before it.
import type { ModelRequest, ScriptedReply, SeenResult } from "../../testing/scripted-model/server.js";

export interface ScriptedTask {
  message: string;
  reply(request: ModelRequest): ScriptedReply;
}

const SOURCE = "src/split.js";
const FAULTY = "  return Array.from({ length: people }, () => share);";
const FIXED = [
  "  const spare = totalCents - share * people;",
  "  return Array.from({ length: people }, (_, i) => share + (i < spare));",
].join("\n");

const execute = (command: string) => [{ name: "execute", args: { command } }];

/** Reads a result as a model would. A command that did not run has no exit code. */
const parseExitCode = ({ text }: SeenResult): string | undefined => /\[exit code (\d+)[^\]]*\]\s*$/.exec(text)?.[1];

const NOT_RUN = { text: "That command did not run, so I'll stop here." };

export const FIX_BUG: ScriptedTask = {
  message: "Run the checks, and fix what fails.",
  reply({ results: [result] }) {
    if (!result) return { calls: execute("sh check.sh") };
    if (result.name === "read_file") {
      const args = { file_path: SOURCE, old_string: FAULTY, new_string: FIXED };
      return { calls: [{ name: "edit_file", args }] };
    }
    if (result.name === "edit_file") {
      return { text: result.isError ? result.text : "The spare cents now go to the first shares." };
    }
    const exitCode = parseExitCode(result);
    if (exitCode === undefined) return NOT_RUN;
    if (!result.text.includes("not ok")) return { text: `Exit code ${exitCode}, and no test failed.` };
    return {
      text: `Exit code ${exitCode}: a cent goes missing when a bill does not divide.`,
      calls: [{ name: "read_file", args: { file_path: SOURCE } }],
    };
  },
};

function oneCommandTask(message: string, command: string, done: string): ScriptedTask {
  return {
    message,
    reply({ results: [result] }) {
      if (!result) return { calls: execute(command) };
      const exitCode = parseExitCode(result);
      if (exitCode === undefined) return NOT_RUN;
      return { text: exitCode === "0" ? done : `That failed, with exit code ${exitCode}.` };
    },
  };
}

export const DEPLOY = oneCommandTask("Deploy to staging.", "sh deploy.sh", "The script has run.");
export const TIDY_UP = oneCommandTask("Tidy up the repository.", "git clean -f", "All tidy.");
