import { resolve } from "node:path";
import type { Command } from "commander";
import type { Filters } from "../client/filters.js";

export type FilterOptions = Omit<Filters, "q" | "repository"> & { repo?: string };

/** The arguments of a command that lists executions or approvals. */
export function withFilterOptions(command: Command, states: object): Command {
  return command
    .argument("[words...]", "only those with all these words in the task, a command, the directory or the repository")
    .option("--repo <text>", "only those whose repository or directory holds this text; . means here")
    .option("--branch <name>", "only those on this branch")
    .option("--person <name>", "only those that this person submitted")
    .option("--state <state>", `only those in this state: ${Object.keys(states).join(", ")}`)
    .option("--since <date>", "only those from this day on, such as 2030-01-31")
    .option("--until <date>", "only those up to and including this day");
}

export const toFilters = (words: string[], { repo, branch, person, state, since, until }: FilterOptions): Filters => ({
  q: words.join(" ") || undefined,
  repository: repo && /^\.\.?(\/|$)/.test(repo) ? resolve(repo) : repo,
  branch,
  person,
  state,
  since,
  until,
});
