// Which commands only read, given the script that they stand in.

import type { Command } from "./bash/command.js";
import { isReadOnly, listOwnWords, listPathArguments } from "./bash/read-only.js";
import { GIT_DISPLAY_OPTION } from "./bash/read-only-git.js";
import type { Script } from "./bash/script.js";
import { mayBecomeOption, type Word } from "./bash/word.js";
import { parseGitCall } from "./bash/wrappers.js";
import { relativeTo } from "./match.js";

export interface ReaderChecks {
  /** What the inspection finds on disk will hold, since no part of the script changes it first. */
  trustsDisk: boolean;
  onlyReads(command: Command): boolean;
  /** It only reads, and without a sandbox it names nothing outside the workspace. */
  isReader(command: Command): boolean;
}

interface ReaderOptions {
  workspaceDir?: string;
  sandboxed: boolean;
  willInspect?: boolean;
}

/** No option makes these write, start a program or open a further file. */
const TAKES_ANY_OPTION = new Set(["cat", "echo", "head", "ls", "stat"]);

export function createReaderChecks(
  script: Script,
  { workspaceDir, sandboxed, willInspect }: ReaderOptions,
): ReaderChecks {
  const entered = script.commands.flatMap(({ words }) => (words[0]?.value === "cd" ? (words[1]?.value ?? "") : []));
  const moves = entered.some((dir) => !isWorkspace(dir, workspaceDir));
  const climbs = entered.some((dir) => dir.includes(".."));
  const trustsDisk =
    !!willInspect && script.writes.length === 0 && script.commands.every((each) => each.passive || isReadOnly(each));
  const leaves = (words: Word[]): boolean => !sandboxed && words.some((word) => pointsOutside(word, workspaceDir));
  const redirectsLeave = leaves(script.reads);

  function onlyReads(command: Command): boolean {
    if (!isReadOnly(command)) return false;
    const { words, lister } = command;
    const program = words[0]?.value ?? "";
    // In another directory, git may find another repository's configuration.
    if (program === "git" && (moves || !isWorkspace(parseGitCall(words).dir, workspaceDir))) {
      const isPlain =
        !climbs && !words.some(({ value }, index) => words[index - 1]?.value === "-C" && value.includes(".."));
      return trustsDisk && isPlain;
    }
    // Its trial runs outside any sandbox.
    if (lister?.words.some((word) => pointsOutside(word, workspaceDir))) return false;
    const mayGainOption = !TAKES_ANY_OPTION.has(program) && listOwnWords(command).some(mayBecomeOption);
    return trustsDisk || (!lister && !mayGainOption);
  }
  // `echo` opens no file, but a glob makes it list some.
  const listNames = (command: Command) => [...listPathArguments(command), ...command.words.filter(isGlob)];
  return {
    trustsDisk,
    onlyReads,
    isReader: (command) => onlyReads(command) && !redirectsLeave && !leaves(listNames(command)),
  };
}

const isGlob = ({ kind }: Word): boolean => kind === "glob";

const isWorkspace = (dir: string, workspaceDir?: string): boolean => /^\.\/?$/.test(relativeTo(workspaceDir, dir));

/** Whether a word is, or ends in, a path that leads out of the workspace. */
export function pointsOutside({ value, dynamic }: Word, workspaceDir?: string): boolean {
  const path = relativeTo(workspaceDir, value);
  // Before bash 5.2, `.*` matches `..` too.
  const mayClimb = dynamic && /(?:^|\/)\.(?=[^/]*[*?[])(?:[*?.]|\[(?!!\.\])[^\]]*\])+(?:\/|$)/.test(path);
  return mayClimb || (path !== "/dev/null" && /^(?:-[\w-]+=?)?\/|(?:^|[/=])\.\.(?:\/|$)/.test(path));
}

/** The command without `--no-pager` or a `-C` that names the workspace, which rules need not spell out. */
export function withoutGitOptions(command: Command, workspaceDir?: string): Command {
  const { words } = command;
  if (words[0]?.value !== "git") return command;
  let at = 1;
  while (words[at] && !words[at]?.dynamic) {
    const [option = "", dir = ""] = words.slice(at, at + 2).map(({ value }) => value);
    if (GIT_DISPLAY_OPTION.test(option)) at += 1;
    else if (option === "-C" && !words[at + 1]?.dynamic && isWorkspace(dir, workspaceDir)) at += 2;
    else break;
  }
  return at === 1 ? command : { ...command, words: words.toSpliced(1, at - 1) };
}
