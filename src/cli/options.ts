// What the definitions of commands share.
import { type Command, type CommandOptions, InvalidArgumentError, Option } from "commander";
import { PRESET_NAMES } from "../domain/presets.js";

export interface JsonOptions {
  json?: boolean;
}

/** `usage` is the command's name, followed by those of its arguments that need no description. */
export function addCommand(parent: Command, usage: string, description: string, options?: CommandOptions): Command {
  return parent.command(usage, options).description(description);
}

/** For a report that does not come from the API. */
export const JSON_OPTION = ["--json", "print JSON"] as const;

export const jsonOption = (what: string): Option => new Option("--json", `print ${what} as the API returns it`);

export const presetOption = (detail: string): Option =>
  new Option("--preset <name>", `what runs without asking; ${detail}`).choices(PRESET_NAMES);

/** The options that say how and where a task is done, now or on a schedule. */
export function withTaskOptions(command: Command): Command {
  return withAgentOptions(command)
    .argument("<task...>", "what to do, or - to read it from standard input")
    .option("--output-schema <file>", "a JSON Schema that the result must satisfy");
}

/** The options that choose an agent and its workspace. */
export function withAgentOptions(command: Command): Command {
  return command
    .option("-m, --model <model>", "<provider>:<name>, such as anthropic:claude-sonnet-5-5")
    .option("-a, --agent <file or name>", "an agent file, which is read now, or a stored agent or instance")
    .addOption(presetOption("outranks the agent file's preset and your own"))
    .addOption(new Option("-w, --workspace <dir>", "work in this directory (default: here)").conflicts("repo"))
    .option("--repo <url>", "work in a fresh clone")
    .addOption(new Option("--empty", "work in a new, empty directory").conflicts(["workspace", "repo"]))
    .addOption(
      new Option("--worktree", "work on a branch, in a new checkout of this repository's last commit").conflicts([
        "repo",
        "empty",
        "session",
      ]),
    )
    .option("--ref <ref>", "with --repo: the branch, tag or commit")
    .option("--plan", "only read, and answer with a plan");
}

/** The options of every command that goes on to follow an execution. */
export function withFollowOptions(command: Command): Command {
  return command
    .option("--wait", "with no terminal, keep following while someone else decides")
    .option("--json", "print only the execution, once it ends or waits for a person")
    .addOption(new Option("--events", "print each event as a line of JSON").conflicts("json"));
}

export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
  };
}

/** For an option that may be given more than once. */
export const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];
