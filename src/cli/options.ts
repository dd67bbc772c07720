// Loaded before every command, `--help` included: it must import nothing heavy.
import { type Command, InvalidArgumentError, Option } from "commander";

export interface Reporting {
  json?: boolean;
}

export const jsonOption = (what: string): Option => new Option("--json", `print ${what} as the API returns it`);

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
export const each = (value: string, earlier: string[] = []): string[] => [...earlier, value];
