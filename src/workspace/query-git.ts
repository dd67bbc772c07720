// Asks git about a directory as a command there would see it, with the user's own configuration.

import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { GitError, runGit } from "./git.js";

/** An agent may have written the configuration, so nothing that it names may start. */
const NO_PROGRAMS = {
  "core.fsmonitor": "",
  "log.showSignature": "false",
  "log.diffMerges": "separate",
  "diff.autoRefreshIndex": "false",
};

export interface GitPlace {
  cwd: string;
  /** That of the command in question. */
  environment: Record<string, string>;
  settings?: Record<string, string>;
}

/** Git's output, or undefined where git says no. Throws if there is no whole answer within five seconds. */
export async function queryGit(args: string[], { cwd, environment, settings }: GitPlace): Promise<string | undefined> {
  const overrides = Object.entries({ ...NO_PROGRAMS, ...settings });
  const kept = Object.entries(environment).filter(([name]) =>
    /^(?:HOME|LANG|LC_ALL|LC_CTYPE|XDG_CONFIG_HOME|GIT_CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM))$/.test(name),
  );
  const variables = overrides.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  try {
    const output = await runGit(args, {
      cwd,
      environment: {
        ...Object.fromEntries([...kept, ...variables]),
        GIT_CONFIG_COUNT: `${overrides.length}`,
        GIT_ALLOW_PROTOCOL: "none",
        GIT_OPTIONAL_LOCKS: "0",
      },
      signal: AbortSignal.timeout(LIMITS.approvals.gitQueryMs),
      cutAtBytes: LIMITS.approvals.gitAnswerBytes,
    });
    if (output.length === LIMITS.approvals.gitAnswerBytes)
      throw new Error(`git's answer is over ${formatBytes(LIMITS.approvals.gitAnswerBytes)}`);
    return output.toString();
  } catch (error) {
    if (error instanceof GitError) return undefined;
    throw error;
  }
}

export interface GitSetting {
  /** As git names it: absolute, or relative to the top of the repository. */
  file: string;
  key: string;
  value: string;
}

/** Every setting that a configuration file gives, included files too. */
export async function readGitConfig(place: GitPlace): Promise<GitSetting[]> {
  const listing = (await queryGit(["config", "--list", "--show-origin", "-z"], place)) ?? "";
  return [...listing.matchAll(/([^\0]*)\0([^\n\0]*)\n?([^\0]*)\0/g)].flatMap(([, origin = "", key = "", value = ""]) =>
    origin.startsWith("file:") ? { file: origin.slice("file:".length), key, value } : [],
  );
}
