import type { Command } from "commander";
import type { Filters } from "../client/filters.js";

export type FilterOptions = Omit<Filters, "q" | "repository"> & { repo?: string };

/** The arguments of a command that lists executions or approvals. */
export function withFilterOptions(command: Command, states: object): Command {
  return command
    .argument("[text...]", "only those whose task, command, directory or repository holds this text")
    .option("--repo <text>", "only those whose repository or directory holds this text")
    .option("--branch <name>", "only those on this branch")
    .option("--person <name>", "only those that this person submitted")
    .option("--state <state>", `only those in this state: ${Object.keys(states).join(", ")}`)
    .option("--since <date>", "only those from this day on, such as 2030-01-31")
    .option("--until <date>", "only those up to and including this day");
}

export const toFilters = (words: string[], { repo, branch, person, state, since, until }: FilterOptions): Filters => ({
  q: words.join(" ") || undefined,
  repository: repo,
  branch,
  person,
  state,
  since,
  until,
});
